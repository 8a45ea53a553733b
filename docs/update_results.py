"""Run the experiment in results.toml, and put each of its tables between its marks in results.md."""

import logging
import re
from pathlib import Path

import writerbench

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("writerbench").setLevel("INFO")
    page = Path(__file__).with_name("results.md")
    text = page.read_text("utf-8")
    for name, report in writerbench.run(experiment=page.with_suffix(".toml")).tables.items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", text, maxsplit=1)
        text = f"{before}{report.render('markdown')}\n{after}"
    page.write_text(text, "utf-8")
