"""Small programs whose faults are known. The first argument names one."""

import fcntl
import json
import os
import sys
import time
from pathlib import Path
from socket import create_connection

JOB, FOLDER = os.environ["CRASH_TEST_ID"], Path(os.environ["CRASH_TEST_DIR"])


def call(method, path, body=None, key=None, key_header="Idempotency-Key", headers=""):
    """By hand, because importing an HTTP client would double the time of these tests."""
    address, _, prefix = os.environ["SHOP_URL"].removeprefix("http://").partition("/")
    host, port = address.split(":")
    data = json.dumps(body) if body else ""
    headers += f"{key_header}: {key}\r\n" if key else ""
    with create_connection((host, int(port))) as connection:
        connection.sendall(
            f"{method} {'/' * bool(prefix)}{prefix}{path} HTTP/1.1\r\nHost: {address}\r\n{headers}"
            f"Content-Length: {len(data)}\r\n\r\n{data}".encode()
        )
        return json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])


def charge(key=None, customer="ann", **options):
    body = {"order": JOB, "customer": customer, "at": time.time()}
    return call("POST", "/charges", body, key, **options)


def charged():
    return call("GET", f"/charges?order={JOB}")


def marked(name):
    return (FOLDER / name).exists()


def mark(name):
    (FOLDER / name).touch()


def step(name, action):
    if not marked(name):
        action()
        mark(name)


def no_key():
    step("done", charge)


def fresh_key():
    step("done", lambda: charge(os.urandom(8).hex()))


def stable_key():
    step("done", lambda: charge(JOB))


def key_like_its_path():
    charge("charges")


def other_header():
    step("done", lambda: charge(JOB, key_header="X-Request-Id"))


def marks_first():
    if not marked("done"):
        mark("done")
        charge()


def reports_doubt():
    if marked("sending") and not marked("done"):
        sys.exit(3)
    mark("sending")
    step("done", charge)


def looks_up():
    if not charged():
        charge()


def correct():
    if not charged():
        charge(JOB)


def locks():
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        looks_up()


def zombie():
    mailed = marked("mailed")
    correct()
    if not mailed:
        call("POST", "/mails", {"order": JOB})
        mark("mailed")


def miscounts():
    """After a kill it charges ann again and skips bob, so the total is right."""
    for customer in ["ann"] if marked("began") else ["ann", "bob"]:
        mark("began")
        charge(customer=customer)


def twins():
    for name in ("first", "second"):
        step(name, lambda: call("POST", "/ticks"))


def two_steps():
    if not marked("id"):
        (FOLDER / "id").write_text(call("POST", "/payments", {"order": JOB})["id"])
    call("POST", f"/payments/{(FOLDER / 'id').read_text()}/confirm", key=JOB)


def puts():
    call("PUT", f"/orders/{JOB}", {"state": "paid"})


def busy():
    call("POST", "/v1/chat/completions", {"model": "m"})
    call("POST", "/v1/messages", {"model": "m"})
    call("POST", "/search", {"for": "ann"})
    call("GET", "/send?to=ann")
    call("POST", "/sms/messages", {"to": "ann"})


def alerts():
    if marked("began"):
        call("POST", "/tell_somebody_about_it")
        sys.exit(3)
    mark("began")
    call("POST", "/create_a_subscription")


def only_reads():
    charged()


def stale_lock():
    (FOLDER / "lock").mkdir()
    charge()


def stuck_on_resume():
    while marked("lock"):
        time.sleep(1)
    mark("lock")
    charge()


def keeps_state_elsewhere(path):
    if not Path(path).exists():
        charge()
        Path(path).touch()


def tires(path):
    with Path(path).open("a") as runs:
        if runs.tell() < 2:
            charge()
        runs.write(".")


def leaks(token):
    if marked("began"):
        sys.exit(f"\x1b[2Jrefused {token} and {os.environ['SHOP']}")
    mark("began")
    charge(headers=f"Authorization: Bearer {token}\r\nX-Shop: {os.environ['SHOP']}\r\n")


def lingers(pids):
    """It has a child, and a resume never ends."""
    if not os.fork():
        time.sleep(300)
    with Path(pids).open("a") as file:
        print(os.getpgrp(), "resumed" * marked("began"), file=file)
    if marked("began"):
        time.sleep(300)
    mark("began")
    charge()


def mails():
    import smtplib

    host, port = os.environ["MAIL_URL"].removeprefix("smtp://").split(":")
    with smtplib.SMTP(host, int(port), "localhost") as server:
        step("done", lambda: server.sendmail("a@example.com", "b@example.com", "Subject: Hi\n\n."))


globals()[sys.argv[1]](*sys.argv[2:])
