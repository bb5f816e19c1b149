"""The HTML report in a real browser, opened as a local file."""

import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from stored import HOSTILE, result, store, store_hostile

pytestmark = pytest.mark.skipif(
    not (shutil.which("chromedriver") and shutil.which("gnuplot")), reason="chromedriver or gnuplot is not installed"
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # A container has no sandbox and little shared memory. No name resolves, so the browser reaches no network.
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-gpu",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_window_size(1400, 1000)
        yield driver


@pytest.fixture
def visit(browser, ulpgate, tmp_path):
    """Opens what a command prints. An error in its script, or an attempt to load anything, is in the log."""

    def open_page(*arguments, **options):
        (tmp_path / "page.html").write_text(ulpgate(*arguments, "--format", "html", **options).stdout)
        browser.get((tmp_path / "page.html").as_uri())
        return browser

    yield open_page
    assert browser.get_log("browser") == []


def column(page, title, sheet=0):
    script = """const [title, index] = arguments, table = document.querySelectorAll("table")[index];
        const at = [...table.rows[0].cells].findIndex((cell) => cell.textContent === title);
        return [...table.querySelectorAll("tbody tr:not(.detail)")].map((row) => row.cells[at].textContent)"""
    return page.execute_script(script, title, sheet)


def click(page, text):
    page.find_element(By.XPATH, f"//button[.='{text}']").click()


def choose(page, menu, value):
    Select(page.find_element(By.CSS_SELECTOR, f"select[aria-label='{menu}']")).select_by_value(value)


def test_it_sorts_filters_and_pages_all_rows(visit, tmp_path):
    results = [result(kernel, rows, rows * ns) for rows in range(1, 61) for kernel, ns in (("a", 300.0), ("b", 2e4))]
    crash = result("c", time_ns=float("nan"), verdict="crash", reason="SIGSEGV")
    page = visit("report", store(tmp_path / "a.h5", [*results, crash]))
    assert column(page, "verdict") == ["crash"] + ["pass"] * 49
    page.find_element(By.CSS_SELECTOR, "tbody tr").click()
    assert "SIGSEGV" in page.find_element(By.CSS_SELECTOR, ".detail").text

    click(page, "time")
    assert column(page, "time")[:4] == ["300 ns", "600 ns", "900 ns", "1.20 us"]
    click(page, "time")
    assert column(page, "time")[:2] == ["1.20 ms", "1.18 ms"]
    click(page, "Next")
    click(page, "Next")
    assert column(page, "time")[-2:] == ["300 ns", ""]
    assert page.find_element(By.TAG_NAME, "output").text == "101 to 121 of 121 rows"

    page.find_element(By.TAG_NAME, "input").send_keys("PASS =59,")
    assert column(page, "time") == ["1.18 ms", "17.7 us"]
    choose(page, "kernel", "a")
    assert column(page, "time") == ["17.7 us"]


def test_it_has_plots_and_devices_in_light_and_dark(visit, tmp_path):
    old, new = (store(tmp_path / f"{day}.h5", [result(time_ns=day * 1e3)], started=f"0{day}") for day in (1, 2))
    page = visit("report", old, new, store(tmp_path / "3.h5", [result(time_ns=5e3)], device="NVIDIA H200"))
    assert (column(page, "H100", sheet=1), column(page, "H200", sheet=1)) == (["2.00 us"], ["5.00 us"])

    def shown():
        return page.execute_script("""return [...document.querySelectorAll("figure > svg")]
            .filter((svg) => svg.getBoundingClientRect().height > 100).map((svg) => svg.parentNode.dataset.kind)""")

    assert set(shown()) == {"floor", "roofline", "time", "bandwidth", "memory", "errors", "history", "error history"}
    choose(page, "kind", "roofline")
    assert shown() == ["roofline"] * 2

    def brightness(selector, name):
        colour = page.find_element(By.CSS_SELECTOR, selector).value_of_css_property(name)
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    for scheme, sign in (("light", 1), ("dark", -1)):
        page.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        assert sign * (brightness("body", "background-color") - brightness("svg text", "fill")) > 150


def test_names_stay_text_with_scripts_and_without(visit, tmp_path):
    arguments = ("report", store_hostile(tmp_path / "a.h5"), "--baseline", HOSTILE[0])
    page = visit(*arguments)
    page.execute_script("document.querySelectorAll('tbody tr').forEach((row) => row.click())")
    assert page.execute_script("return window.ran") is None
    assert page.find_elements(By.CSS_SELECTOR, "img, [onerror], svg script, script[src], link") == []
    assert len(page.find_elements(By.CSS_SELECTOR, "script:not([type='application/json'])")) == 1
    assert set(column(page, "op")) == set(HOSTILE)
    assert HOSTILE[0] in page.title

    page.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    page.refresh()
    page.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert page.find_elements(By.TAG_NAME, "input") == []
    assert set(column(page, "op")) == set(HOSTILE)
