"""Validators of our flavor extra specs. nova-api imports this, so it stays light."""

from nova.api.validation.extra_specs import base

from nova_kdqn import names


def register() -> list[base.ExtraSpecValidator]:
    return [
        base.ExtraSpecValidator(
            name=names.STRATEGY_KEY,
            description="What kdqn-daemon aims for when it places this flavor.",
            value={"type": str, "enum": list(names.STRATEGIES)},
        ),
        base.ExtraSpecValidator(
            name=names.APP_KEY,
            description="The application whose strategy places this flavor.",
            value={"type": str, "pattern": r"^.{1,255}$"},
        ),
    ]
