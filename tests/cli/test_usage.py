"""Help, the commands that only describe, and mistakes."""

import pytest

COMMANDS = ["run", "submit", "merge", "check", "report", "compare", "bisect", "list", "describe", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(ulpgate, command):
    assert f"  {command} " in ulpgate("--help").stdout
    assert ulpgate(command, "--help").stdout.startswith(f"Usage: ulpgate {command}")


def test_list_and_describe(ulpgate):
    listing = ulpgate("list").stdout
    assert all(word in listing for word in ("domino_ce", "portable_two_pass", "production"))
    assert "twin" not in listing
    assert "twin" in ulpgate("list", "kernels", "--plugin", "faulty").stdout
    described = ulpgate("describe", "rms_norm").stdout
    assert all(words in described for words in ("T [rows, hidden]", "1e-06", "may round normed to T", "near_eps"))
    assert "f32 [rows, cols]" in ulpgate("describe", "triple", *ulpgate.plugin("misbehaving")).stdout


def test_doctor_names_what_works_and_what_does_not(ulpgate):
    said = ulpgate("doctor").stdout
    assert "MPFR" in said
    assert "GB/s" in said
    assert "the hip backend cannot be used" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Usage: ulpgate COMMAND"),
        ("rnu smoke", "did you mean 'run'"),
        ("run", "run needs SUITE"),
        ("run smoke edges", "'edges' is one argument too many"),
        ("run somke", "did you mean 'smoke'"),
        ("run absent.lua", "absent.lua"),
        ("run smoke --fliter x", "did you mean '--filter'"),
        ("run smoke --seed", "--seed needs a value"),
        ("run smoke --seed -1", "--seed takes a whole number"),
        ("run smoke --threads 0", "--threads takes a whole number from 1"),
        ("run smoke --timeout soon", "--timeout takes a number"),
        ("run smoke --no-timing=1", "takes no value"),
        ("run smoke --shard 2/2", "--shard takes I/N"),
        ("run smoke --warp 48", "32 or 64"),
        ("run smoke --oracle mfpr", "did you mean 'mpfr'"),
        ("run smoke --backend cdua", "did you mean 'cuda'"),
        ("run smoke --backend hip", "the hip backend cannot be used"),
        ("run smoke --resume", "--resume needs -o"),
        ("run smoke --format xml", "xml"),
        ("run smoke --plugin fualty", "did you mean 'faulty'"),
        ("run smoke --plugin absent.so", "there is no such file"),
        ("describe rmsnorm", "did you mean 'rms_norm'"),
        ("list cases", "takes a SUITE"),
        ("report absent.h5", "absent.h5"),
    ],
)
def test_bad_usage_exits_2_and_says_why(ulpgate, arguments, message):
    done = ulpgate(*arguments.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("wrong", "right", "line"),
    [("rms_nrom", "rms_norm", 3), ("hiden", "hidden", 4), ("bf61", "bf16", 5), ("portible", "portable", 6)],
)
def test_a_misspelt_word_is_placed_and_corrected(ulpgate, wrong, right, line):
    text = '\nsweep {\nop = "rms_norm",\nrows = 1, hidden = 2,\ndtype = "bf16",\nkernels = "portable",\n}'
    said = ulpgate("run", ulpgate.suite(text.replace(right, wrong)), status=2).stderr
    assert f"suite.lua:{line}:" in said
    assert f"did you mean '{right}'" in said


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("abi", "built for interface version 2, but this ulpgate has version 1"),
        ("size", "not sizeof(ug_kernel)"),
        ("name", "letters, digits"),
        ("twice", "has one of that name already"),
        ("op", "did you mean 'swiglu'"),
        ("contract", "did you mean 'eager'"),
        ("backend", "did you mean 'cuda'"),
        ("in_place", "gate is not an output"),
        ("view_of_input", "up is not an output"),
        ("view_cycle", "d_gate is a view of itself"),
        ("overwrites", "did you mean 'd_y'"),
        ("forward", "either `forward` and `backward`, or `fused`"),
        ("backward", "it has no backward"),
        ("crash", "during the loading of"),
    ],
)
def test_a_malformed_plugin_is_refused(ulpgate, mistake, message):
    said = ulpgate("run", "smoke", *ulpgate.plugin("malformed"), status=2, env={"MALFORMED": mistake}).stderr
    assert message in said
    assert "malformed.so" in said


def test_a_file_that_is_no_plugin_is_refused(ulpgate):
    library = ulpgate.program.parents[1] / "lib/libulpgate.so"
    assert "does not export ug_plugin_entry" in ulpgate("list", "--plugin", library, status=2).stderr
    assert "cannot load the plugin" in ulpgate("list", "--plugin", ulpgate.suite("text", "text.so"), status=2).stderr
