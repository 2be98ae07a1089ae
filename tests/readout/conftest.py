import os
import shutil

import pytest

import abkit

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    named = os.environ.get("ABKIT_CHROMIUM")
    found = next(filter(None, map(shutil.which, [named] if named else BROWSERS)), None)
    if named and not found:
        pytest.fail(f"ABKIT_CHROMIUM is {named}, which is no program")
    if not found:
        pytest.skip("no Chromium on PATH; install it, or set ABKIT_CHROMIUM to its path")
    with sync_api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=found, args=["--disable-background-networking"]
        )
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return abkit.simulate("ptop,none", customers=600, horizon=6, out=folder)


@pytest.fixture(scope="session")
def whole(run):
    return abkit.make_readout(run.results)
