"""The HTML reports in Chromium, opened from files."""

import os
import shutil

import pytest
from builders import budget, dumped, moorage, node, pod, workload, write
from conftest import BROWSERS

from moorage.api.meta import ZONE

pytestmark = pytest.mark.browser

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
SHOP = [
    *(node(f"node-{zone}", zone=f"zone-{zone}", labels={"pool": f"pool-{zone}"}) for zone in "abc"),
    workload("web", 4, cpu="1"),
    workload("cache", 1, nodeSelector={ZONE: "zone-b"}),
    workload("huge", 2, cpu="5"),
    budget("cache", minAvailable=1),
]
HOSTILE = '</script><!--<img src=x onerror=alert(1)>"\'&amp;{{7*7}}${7*7} data-list="0" \u202e\u00e9'
SHOWN = HOSTILE.replace("\u202e", "\\u202e")

# The lowest contrast ratio, as WCAG defines it, between any visible text and what is behind it.
CONTRAST = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const luminance = (color) => {
  canvas.fillStyle = color;
  canvas.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (at) => {
  const color = getComputedStyle(at).backgroundColor;
  return color === "rgba(0, 0, 0, 0)" ? behind(at.parentElement) : color;
};
document.querySelectorAll("details").forEach((details) => (details.open = true));
return Math.min(...[...document.body.querySelectorAll("*")]
  .filter((at) => at.checkVisibility() && [...at.childNodes].some((child) => child.data?.trim()))
  .map((at) => luminance(getComputedStyle(at).color) / luminance(behind(at)))
  .map((ratio) => Math.max(ratio, 1 / ratio)));
"""


@pytest.fixture(scope="module")
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    # With both paths given, selenium looks for nothing and downloads nothing.
    options.binary_location = next(filter(None, map(shutil.which, BROWSERS)))
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Tab:
    def __init__(self, driver, folder, eventually):
        self.driver, self._folder, self.eventually = driver, folder, eventually
        self.script, self.emulate = driver.execute_script, driver.execute_cdp_cmd

    def open(self, command, *objects, width=1280, scheme="light", scripts=True):
        result = moorage(*command.split(), "-f", write(self._folder / "input.json", *objects), "-o", "html")
        assert result.code != 2, result.err
        (path := self._folder / "report.html").write_text(result.out)
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.emulate("Emulation.setDeviceMetricsOverride", metrics)
        self.emulate("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.emulate("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.driver.get(path.as_uri())
        if scripts:
            self.eventually(self.find("#search").is_displayed)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """The text of each visible match."""
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].filter((at) => at.checkVisibility())"
            ".map((at) => at.innerText.trim())",
            selector,
        )

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, key, key) for key in keys)).perform()

    def search(self, text):
        self.press("ESCAPE")
        self.find("#search").send_keys(text)
        self.eventually(lambda: f'"{text}"' in self.find("#found").text)


@pytest.fixture
def tab(chromium, tmp_path, eventually):
    """A refusal by the Content-Security-Policy is logged too, so an empty log also means that nothing was fetched."""
    yield Tab(chromium, tmp_path, eventually)
    assert chromium.get_log("browser") == []


def test_search_narrows_every_section_and_escape_restores_it(tab):
    tab.open("plan", *SHOP)
    everything = tab.texts("h2, .node h4")

    tab.search("CACHE")

    assert tab.texts(".node h4") == ["node-b"]
    assert len(tab.texts(".pods tbody tr")) == 1
    assert tab.texts("#workloads tbody th") == ["Deployment default/cache"]
    assert tab.texts("h2") == tab.texts("nav a") == ["Nodes", "Workloads"]
    assert set(tab.texts("mark")) == {"cache"}

    tab.press("ESCAPE")

    assert tab.texts("h2, .node h4") == everything
    assert tab.texts("mark") == []


def test_search_unfolds_what_it_finds_and_says_when_there_is_nothing(tab):
    tab.open("plan", *SHOP)

    tab.search("pool=pool-c")
    assert tab.texts(".node h4, .labels mark") == ["node-c", "pool=pool-c"]

    for markup_or_pattern in ("class", "<li", ".*", "(["):
        tab.search(markup_or_pattern)
        assert "nowhere" in tab.find("#found").text
        assert tab.texts("h2") == []


def test_it_works_by_keyboard_alone(tab):
    tab.open("check", *SHOP)

    tab.press("/", "drain node-b")
    tab.eventually(lambda: len(tab.texts(".checks > li")) == 1)
    assert tab.texts(".checks td") == []
    for _ in range(4):
        if tab.driver.switch_to.active_element.tag_name != "summary":
            tab.press("TAB")
    tab.press("ENTER")

    assert "blocked" in tab.texts(".checks td")


def test_copy_takes_the_command_exactly(tab):
    tab.open("why", *SHOP)
    tab.script("navigator.clipboard.writeText = async (text) => (window.copied = text)")

    tab.find(".command button").click()

    assert tab.script("return window.copied") == tab.find(".command code").text
    assert tab.script("return window.copied").startswith("kubectl ")


def test_the_theme_follows_the_system_until_one_is_chosen(tab):
    def is_dark():
        return int(tab.find("body").value_of_css_property("background-color").partition("(")[2].split(",")[0]) < 128

    tab.open("plan", *SHOP, scheme="light")
    assert not is_dark()
    tab.open("plan", *SHOP, scheme="dark")
    assert is_dark()
    tab.find("#theme").send_keys("Light")
    assert not is_dark()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("command", ["plan", "check"])
def test_all_text_has_contrast_and_fits_a_phone(tab, command, scheme):
    tab.open(command, *SHOP, pod("other", schedulerName="volcano"), scheme=scheme, width=360)

    assert tab.script(CONTRAST) >= 4.5
    assert tab.script("return document.documentElement.scrollWidth") <= 360

    tab.search("e")
    assert tab.script(CONTRAST) >= 4.5


def test_a_small_report_is_readable_without_javascript(tab):
    tab.open("plan", *SHOP, scripts=False)

    text = tab.find("body").text
    for words in ("2 stay Pending", "kubectl patch", "zone-c", "default/cache-", "Deployment default/web", "chosen"):
        assert words in text
    assert not tab.find("#search").is_displayed()


@pytest.mark.parametrize("command", ["plan", "why", "check drain plain"])
def test_hostile_text_in_a_dump_stays_text(tab, command):
    tainted = node(f"node{HOSTILE}", zone=f"zone{HOSTILE}", labels={f"label{HOSTILE}": HOSTILE})
    tainted["spec"]["taints"] = [{"key": f"taint{HOSTILE}", "effect": "NoSchedule"}]
    owned = pod(f"pod{HOSTILE}", on="plain", app="x")
    owner = {"apiVersion": "x.io/v1", "kind": "X", "name": f"owner{HOSTILE}", "uid": "1", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    waiting = pod(f"waiting{HOSTILE}", app="x", nodeSelector={f"label{HOSTILE}": HOSTILE})
    tab.open(command, *map(dumped, [tainted, node("plain", zone="a"), owned, waiting]))

    def check():
        assert tab.script("return [document.images.length, document.scripts.length]") == [0, 2]
        text = tab.script("return document.querySelector('main').textContent")
        assert "\u202e" not in text
        for part in ("node", "zone", "label", "taint", "pod", "owner", *["waiting"] * (command in ("plan", "why"))):
            assert part + SHOWN in text

    check()
    tab.search("<img src=x onerror=alert(1)>\"'&amp;")  # builds it all again, from the packed lists
    check()
    assert tab.texts("mark")


def test_a_large_cluster_is_paged_and_searched_in_full(tab):
    needle = pod("needle", on="node-777")
    tab.open("plan --nodes 900x4cpu,16Gi --zones 3", workload("web", 3000, cpu="1"), needle)
    first = "#nodes .zones > :first-child"

    assert tab.script("return document.querySelectorAll('*').length") < 3000
    assert tab.texts(f"{first} .more span") == ["Showing 6 of 300."]

    tab.find(f"{first} .more button").click()
    names = tab.texts(f"{first} h4")
    assert len(set(names)) == 30
    assert tab.driver.switch_to.active_element.text.startswith(names[6])

    assert "0 free of 4" in tab.texts(f"{first} .node")[0]
    tab.find(f"{first} .more button:last-child").click()
    assert "1 free of 4" in tab.texts(f"{first} .node")[0]

    tab.search("needle")
    assert tab.texts(".node h4, .node mark") == ["node-777", "needle"]
    assert tab.texts("#nodes .more span") == ["1 matching, of 300.", "1 matching, of 3."]
