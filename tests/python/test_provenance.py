"""The commit that a Python plugin is recorded with."""

from places import output_of
from ulpgate._worker import commit_of


def test_a_plugin_has_the_commit_of_its_checkout_unless_that_ignores_it(tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    (tmp_path / "venv/lib").mkdir(parents=True)
    (tmp_path / ".gitignore").write_text("/venv/\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "First"]):
        output_of(*git, *step, cwd=tmp_path)
    commit = output_of("git", "rev-parse", "--short=12", "HEAD", cwd=tmp_path).strip()
    assert (commit_of(tmp_path), commit_of(tmp_path / "venv/lib")) == (commit, "")
    (tmp_path / ".gitignore").write_text("/venv/\n/build/\n")
    assert commit_of(tmp_path) == f"{commit}-dirty"
