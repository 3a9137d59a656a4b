"""Pictures of the dashboard, showing a made-up fleet.

python -m tests.server.dashboard.screenshots           the README's docs/images/dashboard.png
python -m tests.server.dashboard.screenshots FOLDER    every page: light, dark and narrow
"""

import sys
import tempfile
from pathlib import Path

from fleet.server.dashboard.server import running_dashboard
from tests.server.dashboard.browser import open_chromium
from tests.server.dashboard.showcase import fill
from tests.support.scratch import scratch_logger

README_PICTURE = Path(__file__).parents[3] / "docs" / "images" / "dashboard.png"
LOOKS = {"light": ("light", 1280, 900), "dark": ("dark", 1280, 900), "narrow": ("light", 390, 1300)}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, scratch_logger(Path(scratch)) as logger, open_chromium() as browser:
        session = fill(logger.db, Path(scratch))
        with running_dashboard(logger.db, Path(scratch, "fleet.yaml")) as url:
            tab = browser.new_page(viewport={"width": 1200, "height": 760})
            if not sys.argv[1:]:
                tab.goto(url)
                tab.screenshot(path=README_PICTURE)
                return
            for name in ("", "live", "events", "sessions", "session", "activity", "missing"):
                tab.goto(url.replace("/?", f"/{name}?") + (f"&id={session}" if name == "session" else ""))
                for look, (scheme, width, height) in LOOKS.items():
                    tab.emulate_media(color_scheme=scheme)
                    tab.set_viewport_size({"width": width, "height": height})
                    tab.screenshot(path=Path(sys.argv[1], f"{name or 'health'}-{look}.png"))


if __name__ == "__main__":
    main()
