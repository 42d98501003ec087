REFUSAL = 403, {"error": {"message": "Stack quota exceeded"}}


def test_a_partial_failure_is_reported_and_resumed(operator):
    operator.clouds["madrid"].answer_to_changes = REFUSAL
    code, output = operator.deploy("--strategy", "cost")
    assert (code, operator.requests()) == (1, {"warsaw": [8]})
    assert "madrid: Cannot create the stack: Stack quota exceeded" in output
    assert "shop web failed cost" in operator.kdqn("list", "-f", "value")[1]
    operator.clouds["madrid"].answer_to_changes = None
    assert operator.deploy("--strategy", "cost")[0] == 0
    assert operator.requests() == {"warsaw": [8], "madrid": [4]}
    assert operator.stacks()["madrid"].parameters["strategy"] == "cost"
    assert operator.votes() == ["cost"]


def test_a_failed_stack_is_updated_and_a_sound_one_is_not(operator):
    operator.deploy("--strategy", "cost")
    operator.stacks()["madrid"].fail("No valid host")
    assert operator.deploy("--strategy", "cost")[0] == 0
    assert operator.requests() == {"warsaw": [8], "madrid": [4, 4]}


def test_old_sites_serve_until_the_new_plan_stands(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["lulea"].answer_to_changes = REFUSAL
    assert operator.deploy("--strategy", "load")[0] == 1
    assert operator.requests() == {"warsaw": [8], "madrid": [4, 8]}
    operator.clouds["lulea"].answer_to_changes = None
    assert operator.deploy("--strategy", "load")[0] == 0
    assert operator.requests() == {"lulea": [4], "madrid": [4, 8]}


def test_a_matched_strategy_is_no_vote(operator):
    assert operator.deploy()[0] == 0
    assert operator.votes() == []


def test_a_delete_keeps_the_record_of_what_is_left(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["madrid"].answer_to_changes = 503, None
    assert operator.kdqn("delete", "shop")[0] == 1
    assert operator.kdqn("show", "shop", "-f", "value", "-c", "site")[1].startswith("madrid\n")
    operator.clouds["madrid"].answer_to_changes = None
    assert operator.kdqn("delete", "shop")[0] == 0
    assert operator.stacks() == {}
    assert "There is no application 'shop'" in operator.kdqn("show", "shop")[1]


def test_a_cloud_that_is_gone_can_be_forgotten(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["madrid"].answer_to_changes = 503, None
    code, output = operator.kdqn("delete", "shop", "--forget")
    assert (code, list(operator.stacks())) == (0, ["madrid"])
    assert "kdqn-shop-madrid" in output
    assert operator.kdqn("list", "-f", "value") == (0, "")
