"""Keeping the pages equal to the last run.

A benchmark publishes tables and sentences by name. Each is kept in `measured.json`, and takes the place of its earlier
text in the pages. Paste a new one into its page once. `tests/test_figures.py` fails if the two disagree.
"""

import argparse
import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("measured.json")
PAGES = [ROOT / "README.md", ROOT / "book/results.md", ROOT / "book/ready.md"]
TITLES = {"emodb": "EmoDB", "cremad": "CREMA-D", "banglaser": "BanglaSER", "nemo": "nEMO"}
WORSE = ["Far room", "Noise", "Telephone"]


def measured():
    return json.loads(RECORD.read_text("utf-8"))


def pattern(text):
    """Match a text however its lines are broken."""
    return re.compile(r"\s+".join(map(re.escape, text.split())))


def publish(name, text):
    print(f"\n{text}", flush=True)
    _replace(name, text)
    for each in readme(measured()).items():
        _replace(*each)


def _replace(name, text):
    record = measured()
    if record.get(name, text) != text:
        for page in PAGES:
            page.write_text(pattern(record[name]).sub(lambda _: text, page.read_text("utf-8")), "utf-8")
    RECORD.write_text(json.dumps(record | {name: text}, indent=1, ensure_ascii=False, sort_keys=True) + "\n", "utf-8")


def spell(cell):
    """A float is a share of one, and is shown in percent. A minus sign is a true one, and zero has no sign."""
    text = f"{100 * cell:.1f}" if isinstance(cell, float) else cell
    return re.sub(r"(?<!\w)-(?=\d)", "−", re.sub(r"(?<!\w)[-+](?=0(\.0+)?(?![.\d]))", "", text))


def as_table(header, rows):
    lines = ["| " + " | ".join(map(spell, cells)) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def table(name, header, rows):
    publish(name, as_table(header, rows))


def figures(text):
    """Return the first figure in each cell of a table, by its row and then its column."""
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines())
    return {row[0]: {name: re.split("[ ,]", cell)[0] for name, cell in zip(header, row)} for row in rows}


def tabulate_ready_models(record):
    ordinary, rows = figures(record["ordinary"]), []
    for title, name in (("The default", "ready"), ("`--system pretrained`", "ready-pretrained")):
        called_neutral = [ordinary[f"{speech}, `{name}`"]["Neutral"] for speech in ("Bank calls", "Meetings")]
        rows.append([title, figures(record[name])["Clip by clip"]["Mean"], *called_neutral])
    return as_table(["Ready-made model", "UAR (%)", "Calls called neutral (%)", "Meetings called neutral (%)"], rows)


def readme(record):
    """Return the README's passages, which repeat figures from the tables of a record."""
    main, stress, few, systems, across = (
        figures(record[name]) for name in ("headline", "stress", "few", "systems", "across")
    )
    places = "EmoDB, a studio", "CREMA-D, 20 actors", "BanglaSER, phones and laptops", "nEMO, 9 actors"
    rows, kept = [], []
    for title, place in zip(TITLES.values(), places):
        own, worse = main[f"{title}, held-out speakers"], [stress[title][name] for name in WORSE]
        rows.append([place, own["ComParE"], own["emonb"], *worse])
        kept += [float(each) / float(stress[title]["As recorded"]) for each in worse]
    emodb = "EmoDB, held-out speakers"
    ours, theirs = (few[emodb][name] for name in ("`acoustic`, the rest unlabelled", "ComParE, with the same"))
    return {
        "readme table": as_table(
            ["Corpus", "openSMILE ComParE", "emonb", *(f"+ {each.lower()}" for each in WORSE)], rows
        ),
        "readme few": f"With only 35 of EmoDB's clips labelled it gets {ours}, where ComParE gets {theirs}.",
        "readme encoder": f"A pretrained encoder takes EmoDB to {systems['`pretrained`'][emodb]}.",
        "readme ready": tabulate_ready_models(record),
        "readme kept": f"it keeps {min(kept):.0%} to {max(kept):.0%} of its score",
        "readme across": f"from EmoDB to CREMA-D it gets {float(across['EmoDB']['CREMA-D']):.0f}%",
    }


def main(description, namespace, optional=()):
    """Run the functions `run_*` of a script that are named on the command line, or else all but the optional ones."""
    parts = {name[4:]: part for name, part in namespace.items() if name.startswith("run_")}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    for name in parser.parse_args().parts or [name for name in parts if name not in optional]:
        parts[name]()
