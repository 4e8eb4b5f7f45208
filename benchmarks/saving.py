import json

from vyre_dialect.tools.files import make_folder, write_file


def save(results, path):
    """After every row, so that a run which is cut short keeps what it has measured."""
    make_folder(path.parent)
    write_file(path, json.dumps(results, indent=2) + "\n")
