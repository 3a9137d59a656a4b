"""Putting the fixtures in v1/ to use, and comparing with what the released version printed."""

import json
import secrets
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

from bson import json_util
from pymongo import MongoClient

from tests.released.driving import HERE, Workstation

V1 = HERE / "v1"
DATABASE = "fleet_v1"
# What the released version printed for each of these is in v1/expected/<name>.json.
READINGS = {
    "events": "events --limit 0 --probes",
    "audit": "audit",
    "audit-laptop": "audit --machine laptop",
    "sessions": "sessions --since {day}",
    "timeline": "sessions first-conversation",
    "stats": "stats --since {day} --until {day}",
    "machines": "machines list",
    "verify": "verify",
}


def load(name):
    return json.loads((V1 / name).read_bytes())


def read(admin, name):
    """One of READINGS. {day} is the day on which the fixtures were made."""
    day = json_util.loads((V1 / "logger/events.jsonl").read_bytes().splitlines()[0])["received"].date()
    return admin.outcome(*READINGS[name].format(day=day).split())


def narrowed(actual, expected):
    """`actual` without the keys that `expected` lacks, at any depth: a later version may add some."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: narrowed(actual[key], value) for key, value in expected.items() if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(narrowed, actual, expected))
    return actual


def without(value, *keys):
    """These keys left out, at any depth."""
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def moved(content, **places):
    """With the folders and addresses that places.json names replaced by a test's own."""
    for name, place in places.items():
        content = content.replace(load("places.json")[name].encode(), str(place).encode())
    return content


def copy_folder(name, destination, **places):
    for source in filter(lambda path: path.is_file(), (V1 / name).rglob("*")):
        copy = destination / source.relative_to(V1 / name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        # A checksum or a signature covers these, or they are not text.
        is_sealed = source.suffix == ".db" or source.name == "release.json" or source.parent.name == "releases"
        copy.write_bytes(moved(source.read_bytes(), **{} if is_sealed else places))


def restore_logger(db):
    definitions = json_util.loads((V1 / "logger/definitions.json").read_bytes())
    for name, collection in definitions["collections"].items():
        db.command("create", name, **collection["options"])
        db.command("createIndexes", name, indexes=collection["indexes"])
        lines = (V1 / f"logger/{name}.jsonl").read_bytes().splitlines()
        # The validators refuse the key that was revoked after these arrived.
        db[name].insert_many(map(json_util.loads, lines), bypass_document_validation=True)
    for role in definitions["roles"]:
        db.command("createRole", role["role"], privileges=role["privileges"], roles=role["roles"])
    for user in definitions["users"]:
        password = user.get("password", secrets.token_hex(16))
        options = {name: user[name] for name in ("roles", "mechanisms", "customData")}
        db.command("createUser", user["user"], pwd=password, **options)


@contextmanager
def restored_office(folder, admin_uri, **workstation):
    """The released logger, and the admin's folder with her keyring. Yields her Workstation, and the database.

    Every host in the inventory is asleep: it is a port on loopback that we hold and do not listen on.
    """
    copy_folder("office", folder, logger=urlsplit(admin_uri).netloc.rpartition("@")[2])
    with MongoClient(admin_uri) as client, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        inventory = json.loads((folder / "inventory.yml").read_bytes())
        asleep = {"ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        inventory["all"]["hosts"] = dict.fromkeys(inventory["all"]["hosts"], asleep)
        (folder / "inventory.yml").write_text(json.dumps(inventory))
        db = client[DATABASE]
        try:
            restore_logger(db)
            yield Workstation(folder, **workstation), db
        finally:
            db.command("dropAllUsersFromDatabase")
            db.command("dropAllRolesFromDatabase")
            client.drop_database(DATABASE)


def logger_definitions(db):
    """All but the documents."""
    roles = db.command("rolesInfo", 1, showPrivileges=True)["roles"]
    users = db.command("usersInfo", 1)["users"]
    return {
        "collections": {
            each["name"]: {"options": each["options"], "indexes": list(db[each["name"]].list_indexes())}
            for each in sorted(db.list_collections(), key=lambda each: each["name"])
        },
        "roles": [{name: role[name] for name in ("role", "privileges", "roles")} for role in roles],
        "users": [{name: user[name] for name in ("user", "roles", "mechanisms", "customData")} for user in users],
    }
