# The hosts that may sleep, by their names in kdqn hosts. Keep this file at mode 640.
# List no host that also runs Ceph, a controller or a network gateway.
defaults:
  username: kdqn
  password: "change me"
hosts:
  kvm11: {address: "https://kvm11-bmc.example.org"}
  kvm12:
    address: https://enclosure3.example.org
    system: /redfish/v1/Systems/2
