import importlib.util
import shlex
import shutil

import pytest
from PIL import Image

from tests.helpers import EAST, LINE, WEST, drawn_env, generate_env, require, save_env, train

ODD_NAME = "<b id=odd>$x & 'y'"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(chromium and importlib.util.find_spec("playwright"), "needs Chromium on the PATH, and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_page(browser):
    """Opens a file offline, and fails the test on any script error or request."""
    context, problems = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []

    def open_file(path):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
        )
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert problems == []


def shows(page, selector, text):
    page.locator(selector, has_text=text).wait_for(timeout=20_000)


def test_the_replay_plays_scrubs_zooms_and_explains_a_train(kit, tmp_path, open_page):
    file = save_env(generate_env(n_agents=12, seed=2, malfunction_interval=100), tmp_path / f"{ODD_NAME}.pkl")
    kit("replay", "ppo", "--envs", file, "--out", tmp_path / "replay.html")
    page = open_page(tmp_path / "replay.html")
    shows(page, "#counts", "12 waiting")
    assert ODD_NAME in page.inner_text("h1")
    assert page.locator("#odd").count() == 0

    page.keyboard.press("Shift+ArrowRight")
    shows(page, "#clock", "step 10 of")
    page.keyboard.press("Space")
    shows(page, "#play", "Pause")
    page.wait_for_function("+document.getElementById('scrub').value > 12")
    page.click("#play")
    page.locator("#scrub").fill("100")
    shows(page, "#clock", "step 100 of")
    pictures = {page.locator("#map").screenshot()}
    for key in "+d":
        page.keyboard.press(key)
        pictures.add(page.locator("#map").screenshot())
    assert len(pictures) == 3

    page.keyboard.press("End")
    page.keyboard.press("n")
    shows(page, "#train", "Action probabilities")
    assert page.locator("#diagram").is_visible()
    event = page.locator("#events button").first
    step = event.inner_text().split()[0]
    event.click()
    shows(page, "#clock", f"step {step} of")
    shows(page, "#train", "broken")


def test_a_deadlock_is_listed_and_its_train_can_be_clicked(kit, tmp_path, open_page):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), due=20), train((0, 8), WEST, (0, 2), due=20)])
    options = ("--observation", "tree", "--envs", save_env(env, tmp_path / "env.pkl"))
    kit(
        "replay", "tests.training.user_classes:Holds", *options, "--out", tmp_path / "replay.html"
    )  # 2 is forward.
    page = open_page(tmp_path / "replay.html")
    page.locator("#events button", has_text="Train 1 deadlocked").click()
    shows(page, "#counts", "2 deadlocked")
    page.keyboard.press("Escape")
    shows(page, "#train", "Click a train")
    page.click("#map")  # The event had centred the map on that train.
    shows(page, "#train", "not arrived")
    assert page.input_value("#pick") == "1"


def test_a_clip_is_an_animated_gif(kit, tmp_path):
    kit(
        "replay", "planner", "--suite", "quick", "--episode", "Test_1/Level_3", "--out", tmp_path / "clip.gif"
    )
    with Image.open(tmp_path / "clip.gif") as clip:
        assert clip.n_frames > 30


def test_the_report_compares_policies_and_its_commands_replay_the_worst_episodes(
    kit, tmp_path, open_page, trained_run, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        save_env(generate_env(seed=seed), tmp_path / "my set" / ODD_NAME / f"{seed}.pkl")
    kit(
        "evaluate",
        "planner",
        "random",
        trained_run,
        "--envs",
        "my set",
        "--processes",
        1,
        "--report",
        "report.html",
    )
    page = open_page(tmp_path / "report.html")
    assert page.locator("#odd").count() == 0
    assert ODD_NAME in page.inner_text("#tests")
    assert "Against planner" in page.inner_text("#differences")
    assert "not arrived" in page.inner_text("#losses")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    row = page.locator("#worst tr", has_text="replay random").first
    score = row.locator("td").nth(1).inner_text()
    assert f"score {score}" in kit(*shlex.split(row.locator("code").inner_text())[1:])
