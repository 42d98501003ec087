from kdqn_daemon.cli import main
from kdqn_daemon.store import models
from tests.unit.worker_fixtures import add_model, make_context, model_in_use


def test_promote_and_rollback(tmp_path, capsys):
    context = make_context(tmp_path)
    add_model(context, "winner")
    add_model(context, "loser", won=False)
    for words, status, serving in [
        ("rollback", 1, None),
        ("promote absent", 1, None),
        ("promote winner", 0, "winner"),
        ("promote loser", 1, "winner"),
        ("promote loser --force", 0, "loser"),
        ("rollback", 0, "winner"),
        ("rollback", 0, None),
    ]:
        assert main.main(["model", *words.split(), *context.argv]) == status
        assert model_in_use(context) == serving
    assert "Traceback" not in capsys.readouterr().err


def test_old_models_are_dropped_unless_a_rollback_could_need_them(tmp_path):
    context = make_context(tmp_path)
    add_model(context, "promoted")
    with context.database.writing() as connection:
        models.promote(connection, "promoted")
    for number in range(1, 30):
        add_model(context, f"model-{number}", created=number)
    with context.database.reading() as connection:
        kept = [entry.fingerprint for entry in models.entries(connection)]
    assert kept == [*(f"model-{number}" for number in range(29, 9, -1)), "promoted"]
