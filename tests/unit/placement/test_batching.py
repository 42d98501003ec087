import operator

import numpy as np
import pytest

from kdqn_daemon.placement.batching import Program

OPERATIONS = operator.add, operator.sub, operator.mul, np.minimum, np.maximum


def random_formula(seed):
    def formula(rows, numbers):
        random, rows = np.random.default_rng(seed), list(rows)
        numbers = [*numbers, 2, 0.1, 3 * numbers[0] - 1 / numbers[1]]
        for _ in range(40):
            others = rows if random.random() < 0.6 else numbers
            operands = [pool[random.integers(len(pool))] for pool in (rows, others)]
            row = OPERATIONS[random.integers(len(OPERATIONS))](*operands[:: random.choice([1, -1])])
            rows.append(np.sqrt(abs(row)) if random.random() < 0.3 else row)
        return rows[::3]

    return formula


@pytest.mark.parametrize("seed", range(20))
def test_a_program_gives_the_very_bits_of_its_formula(seed):
    formula, random = random_formula(seed), np.random.default_rng(seed)
    program = Program(formula, rows=3, numbers=2)
    for hosts in (1, 50):
        rows, numbers = random.random((3, hosts), np.float32), random.random(2).tolist()
        expected = np.array(formula(rows, numbers))
        assert program.run([rows[:1], rows[1:]], numbers).tobytes() == expected.tobytes()


def test_a_result_that_is_one_number_goes_to_every_host():
    program = Program(lambda _, numbers: [0, numbers[0] + 1], rows=1, numbers=1)
    assert program.run([np.ones((1, 2), np.float32)], [4]).tolist() == [[0, 0], [5, 5]]


def test_a_formula_that_branches_is_refused():
    with pytest.raises(TypeError, match="cannot branch"):
        Program(lambda rows, numbers: [rows[0] * min(numbers[0], 1)], rows=1, numbers=1)
