import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor


def orders(*arguments, stdin=""):
    command = [sys.executable, "orders.py", *arguments]
    return subprocess.check_output(command, input=stdin, text=True).splitlines()


def test_processes_store_distinct_ids(cluster, database):
    printed = orders("place", "tea", "cake")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda item: orders("import", stdin=f"{item}\n" * 2500), ["bread", "jam"]))

    stored = database.execute("SELECT id, receipt, item FROM orders ORDER BY id").fetchall()
    ids, receipts, items = zip(*stored, strict=True)
    assert printed == [" ".join(map(str, row)) for row in stored[:2]]
    assert list(ids) == list(range(1, 5003))
    assert all(receipt.startswith("R-") for receipt in receipts)
    assert (items.count("bread"), items.count("jam")) == (2500, 2500)
