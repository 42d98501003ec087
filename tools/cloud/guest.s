# The whole of a guest: a boot sector that writes "BOOT COUNT" to COM1 about once a second.
# Both are in hexadecimal. BOOT differs with each start, and COUNT begins at 1.
# Assemble it with one of the symbols idle, busy and dirty defined.

        .set COM1, 0x3f8
        .set TICKS, 0x46c               # the BIOS adds 1 to it 18.2 times a second
        .set DIRTY_FROM, 2 << 20
        .set DIRTY_TO, 34 << 20

        .code16
        cli
        xor %ax, %ax
        mov %ax, %ds
        mov %ax, %ss
        mov $0x7c00, %sp

        # A segment loaded in protected mode keeps its limit, so %fs reaches past 1 MB.
        lgdt table
        mov %cr0, %eax
        inc %ax
        mov %eax, %cr0
        mov $8, %bx
        mov %bx, %fs
        dec %ax
        mov %eax, %cr0
        sti

        rdtsc
        mov %eax, %ebp                  # BOOT
        xor %esi, %esi                  # COUNT

second: inc %esi
        mov %ebp, %ebx
        mov $' ', %ah
        call print
        mov %esi, %ebx
        mov $'\n', %ah
        call print
        mov $18, %di

tick:   mov TICKS, %cx
.ifdef dirty
        mov $DIRTY_FROM, %ebx
1:      incl %fs:(%ebx)
        add $4096, %ebx
        cmp $DIRTY_TO, %ebx
        jb 1b
.endif
2:
.ifndef busy
        hlt
.endif
        cmp TICKS, %cx
        je 2b
        dec %di
        jnz tick
        jmp second

# Write %ebx as eight digits, and then the character %ah.
print:  mov $COM1, %dx
        mov $8, %cx
1:      rol $4, %ebx
        mov %bx, %di
        and $15, %di
        mov digits(%di), %al
        out %al, %dx
        loop 1b
        mov %ah, %al
        out %al, %dx
        ret

digits: .ascii "0123456789abcdef"
table:  .word 15                        # its pointer takes the place of the unused first entry
        .long table
        .word 0
        .quad 0x008f92000000ffff        # data, from 0 to 4 GB

        # Glance refuses a boot sector that has no partition.
        .org 446
        .byte 0x80, 0, 2, 0, 0x83, 0, 2, 0
        .long 1, 2047
        .org 510
        .word 0xaa55
        .org 1 << 20
