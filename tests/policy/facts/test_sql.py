import random
import sqlite3
from contextlib import closing, suppress

import pytest

from gatepost.policy.facts.sql import sql_facts
from gatepost.policy.facts.sql_tables import table_spellings
from gatepost.policy.facts.sql_words import HARMLESS
from gatepost.policy.facts.unreadable import Unreadable

EVERYWHERE = [
    "SELECT * FROM jobs",
    "select id, name from jobs where state = 'done' order by id desc limit 10;",
    "  SELECT count(*), max(id) FROM jobs GROUP BY state HAVING count(*) > 1 ; \n",
    "SELECT 'DROP TABLE x; --', 'it''s', '/* c */' FROM jobs",
    "-- how many?\r\nSELECT 1 FROM jobs /* don't; delete */ -- end",
    "SELECT * FROM jobs a LEFT JOIN jobs b ON (a.id = b.parent) JOIN jobs c USING (id)",
    "WITH recent AS (SELECT * FROM jobs), top(n) AS (SELECT 1 FROM recent) SELECT * FROM top",
    "WITH RECURSIVE t(n) AS (SELECT id FROM jobs UNION ALL SELECT n + 1 FROM t WHERE n < 5) SELECT * FROM t",
    "WITH a AS (SELECT 1 FROM jobs) SELECT 1 UNION SELECT * FROM a",
    "SELECT row_number() OVER (PARTITION BY (state) ORDER BY (id)) FROM jobs",
    "SELECT CASE WHEN (id > 1) THEN (1) ELSE (0) END, CAST(id AS decimal(10, 2)) FROM jobs",
    "SELECT * FROM jobs WHERE id IN (1, 2) AND NOT (id BETWEEN 1.5 AND 2e3) AND EXISTS (SELECT 1 FROM jobs)",
    "SELECT updated_at, deleted, lower(trim(name)), coalesce(größe, 0) FROM jobs WHERE name LIKE '%é%'",
    "SELECT * FROM jobs WHERE path = 'C:\\\\' OR name = 'a\\d' OR at > '2026-01-01 10:00:00'",
    "EXPLAIN SELECT * FROM jobs",
    "SELECT * FROM jobs WHERE id IN (" + ", ".join(map(str, range(1500))) + ")",
]
ORDINARY = [
    *[(dialect, query) for dialect in (None, "postgres", "mysql", "sqlite") for query in EVERYWHERE],
    (None, "SELECT * FROM jobs WHERE id = $1 AND at > now() - INTERVAL '7 days' AND x::numeric(4) > 1"),
    (None, "SELECT `id` FROM `jobs` WHERE id = ?"),
    ("postgres", "SELECT DISTINCT ON (id) meta->>'a', meta #>> '{a,b}', tags[1], ARRAY[1] FROM JOBS --x"),
    ("postgres", "SELECT count(*) FILTER (WHERE id = ANY($1::int[])), date_trunc('day', at) FROM jobs"),
    ("postgres", "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id), extract(epoch FROM at) FROM jobs"),
    ("postgres", "SELECT $x$ '; DROP TABLE t; $$ $x$, E'a\\n' FROM jobs WHERE name LIKE 'a\\_' ESCAPE '\\'"),
    ("postgres", "SELECT e.key, t.tag, g.g FROM jobs, jsonb_each(m) e, unnest(a) t(tag), unnest(b) g"),
    ("postgres", "EXPLAIN (ANALYZE, FORMAT JSON) SELECT pg_catalog.lower(name) FROM jobs"),
    ("postgres", "SELECT to_char(at, 'YYYY-MM'), at AT TIME ZONE 'Europe/Oslo', m @> '{}' FROM jobs"),
    ("postgres", "SELECT make_interval(days := 1), at + interval '1:30' FROM jobs FETCH FIRST 5 ROWS ONLY"),
    ("mysql", "SELECT date_format(at, '%Y-%m'), m->>'$.a', \"x\" FROM jobs USE INDEX (i) LIMIT 1, 2"),
    ("postgres", "SELECT x.a, ts_rank_cd(a, b) FROM jobs, jsonb_to_recordset(m) AS x(a int, b text)"),
    ("postgres", "SELECT trim(trailing (b) from a) FROM jobs ORDER BY embedding <-> '[1,2]'::vector(2)"),
    ("mysql", "SELECT sec_to_time(sum(time_to_sec(at))) FROM jobs WHERE a XOR (b)"),
    ("mysql", "DESCRIBE jobs"),
    ("sqlite", "PRAGMA table_info(jobs);"),
    ("sqlite", "pragma foreign_key_list('Jobs')"),
    ("sqlite", "SELECT t.fullkey FROM jobs, json_tree(m) t"),
    ("mysql", "SELECT date(date(char(date(time(date(at)))))) FROM jobs"),
    (
        "postgres",
        "SELECT 1 FROM jobs a" + " JOIN jobs b ON a.id = b.id CROSS JOIN jobs NATURAL JOIN jobs" * 12,
    ),
    ("postgres", "SELECT 1 FROM jobs" + " CROSS JOIN jobs" * 12 + ", jobs" * 20),
    (
        "sqlite",
        "SELECT [the id], strftime('%Y', at), 'a\\', json_extract(m, '$.a') FROM \"JOBS\" WHERE a = :a",
    ),
]


@pytest.mark.parametrize(("dialect", "query"), ORDINARY, ids=lambda value: str(value)[:50])
def test_ordinary_queries_only_read_their_table(dialect, query):
    facts = sql_facts(query, dialect)
    assert len(facts["statements"]) == 1
    assert (facts["tables"], facts["writes"], facts["unknown_functions"]) == (["jobs"], [], [])


@pytest.mark.parametrize(
    ("dialect", "query", "write"),
    [
        (None, "SELECT 1; DROP TABLE t", "drop"),
        (None, "SELECT 1 -- x\n; TRUNCATE t", "truncate"),
        (None, "COMMIT; SELECT 1", "commit"),
        (None, "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "delete"),
        (None, "WITH a AS (WITH b AS (UPDATE t SET x = 1 RETURNING x) SELECT 1) SELECT 1", "update"),
        (None, "WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a", "insert"),
        (None, "EXPLAIN ANALYZE DELETE FROM t", "delete"),
        (None, "SELECT * INTO copy FROM t", "select into"),
        (None, "SELECT * FROM (SELECT * FROM t FOR UPDATE) x", "a locking read"),
        (None, "SELECT * FROM t FOR SHARE", "a locking read"),
        (None, "SET search_path = other", "set"),
        (None, "COPY t TO 'out'", "copy"),
        ("mysql", "SELECT * FROM t LOCK IN SHARE MODE", "a locking read"),
        ("mysql", "SELECT @a := 1", "an assignment"),
        ("mysql", "DESCRIBE ANALYZE DELETE FROM t", "delete"),
        ("sqlite", "PRAGMA writable_schema = 1", "pragma"),
        ("sqlite", "PRAGMA table_info(jobs); DROP TABLE jobs", "drop"),
    ],
)
def test_writes_are_named(dialect, query, write):
    assert write in sql_facts(query, dialect)["writes"]


@pytest.mark.parametrize(
    ("query", "function"),
    [
        ("SELECT pg_sleep(1)", "pg_sleep"),
        ("SELECT PG_SLEEP /* */ (1)", "pg_sleep"),
        ('SELECT "nextval"(1)', "nextval"),
        ("SELECT pg_catalog.set_config('a', 'b', false)", "set_config"),
        ("SELECT other.lower('a')", "other.lower"),
        ("SELECT * FROM dblink('a', 'b') AS t(x int)", "dblink"),
        ("SELECT 1 ORDER BY query_to_xml('select 1', true, true, '')", "query_to_xml"),
        ("SELECT * FROM read_csv('a')", "read_csv"),
        ("SELECT ('a'::text).pg_read_file", "pg_read_file"),
        ("SELECT f.pg_read_file FROM unnest(ARRAY['a']) f", "pg_read_file"),
        ("SELECT f.pg_read_file FROM lower('a') f", "pg_read_file"),
        ("SELECT f.pg_read_file FROM CAST('a' AS text) f", "pg_read_file"),
        ("SELECT f.pg_sleep FROM t, LATERAL abs(1) f", "pg_sleep"),
        ("SELECT f.pg_sleep FROM mod(1, 2) f", "pg_sleep"),
        ("SELECT f.pg_read_file FROM current_schema f", "pg_read_file"),
        ("SELECT btrim.pg_read_file FROM trim('a')", "pg_read_file"),
        ("SELECT f.pg_sleep FROM (unnest(ARRAY[1]) f CROSS JOIN t)", "pg_sleep"),
        ("SELECT abs.pg_sleep FROM abs(1)", "pg_sleep"),
        ("SELECT f.pg_sleep FROM ROWS FROM (abs(1)) f", "pg_sleep"),
    ],
)
def test_a_function_that_may_have_effects_is_unknown(query, function):
    assert sql_facts(query, "postgres")["unknown_functions"] == [function]


@pytest.mark.parametrize(
    ("dialect", "query", "tables"),
    [
        (None, "WITH keys AS (SELECT * FROM keys) SELECT * FROM keys", ["keys"]),
        (None, "WITH a AS (SELECT * FROM b), b AS (SELECT 1) SELECT * FROM a", ["b"]),
        (None, "SELECT * FROM (WITH keys AS (SELECT 1) SELECT * FROM keys) x, keys", ["keys"]),
        (None, "(WITH keys AS (SELECT 1) SELECT 1) UNION SELECT * FROM keys", ["keys"]),
        (None, "WITH keys AS (SELECT 1) SELECT * FROM public.keys", ["public.keys"]),
        (None, "WITH keys AS (SELECT 1) DELETE FROM keys", ["keys"]),
        (None, "WITH keys AS (SELECT 1) INSERT INTO keys(a) VALUES (1)", ["keys"]),
        (None, "WITH s AS (SELECT 1) UPDATE t SET a = 1 FROM s", ["t"]),
        (None, "SELECT * FROM keys AS jobs", ["keys"]),
        (None, "SELECT * FROM (TABLE keys) x", ["keys"]),
        (None, "SELECT (SELECT 1 FROM a) FROM b ORDER BY (SELECT 1 FROM c)", ["a", "b", "c"]),
        ("postgres", 'WITH "Keys" AS (SELECT 1) SELECT * FROM Keys', ["keys"]),
        ("postgres", 'SELECT * FROM "Jobs", "public.jobs"', ['"public.jobs"', "Jobs"]),
        ("postgres", "SELECT * FROM jobs j FOR UPDATE OF j", ["jobs"]),
        ("mysql", "WITH Secrets AS (SELECT 1) SELECT * FROM secrets", ["secrets"]),
        ("mysql", "WITH s AS (SELECT 1) UPDATE jobs JOIN secrets SET a = 1", ["jobs", "secrets"]),
        ("sqlite", "SELECT 1 WHERE 1 IN keys", ["keys"]),
        ("sqlite", "SELECT * FROM 'keys'", ["keys"]),
        ("sqlite", "SELECT * FROM log('error'), host('a'), generate_series(1, 2)", ["host", "log"]),
    ],
)
def test_tables_are_told_from_ctes_and_aliases(dialect, query, tables):
    assert sql_facts(query, dialect)["tables"] == tables


@pytest.mark.parametrize(
    ("dialect", "query", "cause"),
    [
        (None, "", "can parse"),
        (None, "-- nothing", "can parse"),
        (None, "SELEC 1 FRM", "can parse"),
        (None, "hello there", "whole SQL statements"),
        (None, "DO 'x'", "can parse"),
        (None, "CALL tidy()", "can parse"),
        (None, "SELECT 'open", "closes its quotes"),
        (None, "SELECT 1 /* open", "closes its comments"),
        (None, "SELECT 'a\\'; DROP TABLE t; --'", "backslash"),
        (None, "SELECT $$'$$; DROP TABLE t; -- '", "unusual sign"),
        (None, "SELECT 1 /* /* */ ; DROP TABLE t; -- */", "nested"),
        (None, "SELECT 1 # '\n; DROP TABLE t; -- '", "unusual sign"),
        (None, "SELECT 1 -- x\r; DROP TABLE t", "carriage return"),
        (None, "SELECT 1\0", "NUL"),
        (None, "SELECT * FROM jobs\u00a0x", "unusual sign"),
        (None, "\u017felect 1", "look-alike"),
        ("postgres", "SELECT E'\\''; DROP TABLE t; -- '", "backslash"),
        ("postgres", "SELECT 1 AS a$$; DROP TABLE t; -- $$", "before each"),
        ("postgres", "SELECT text.pg_read_file FROM CAST('a' AS text)", "an alias"),
        ("postgres", "SELECT 1 {# ; DROP TABLE t; #}", "unusual sign"),
        ("mysql", "SELECT 1 /*! ; DROP TABLE t */", "executable"),
        ("mysql", "SELECT 1 --sleep(5)", "space after"),
        ("mysql", "SELECT 1from secrets", "after each number"),
        ("mysql", "SELECT * FROM t INTO OUTFILE 'x'", "can parse"),
        ("mysql", "SELECT date_format(now(), '%M', (SELECT a FROM secrets))", "no subquery"),
        ("mysql", "WITH v AS (VALUES (1)) SELECT date_format(1, 2, (SELECT a FROM s)) FROM v", "no subquery"),
        ("postgres", "SELECT to_char(1, '9', (TABLE secrets))", "no subquery"),
        ("sqlite", "SELECT @abs(') FROM keys -- ')", "after a parameter"),
        ("sqlite", "SELECT 1 AS ['] FROM keys -- ']", "unusual sign"),
        (None, "SELECT " + "(" * 500 + "1" + ")" * 500, "nests"),
        (None, "SELECT " + "1," * 5000 + "1", "at most 4000"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_what_has_two_readings_or_none_is_refused(dialect, query, cause):
    with pytest.raises(Unreadable, match=cause):
        sql_facts(query, dialect)


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM t" + " JOIN t" * 40,
        "SELECT " + "ARRAY[" * 25 + "1" + "]" * 25,
        "SELECT " + "date(" * 25 + "1" + ")" * 25,
        "SELECT " + "struct(" * 25 + "1" + ")" * 25,
        "SELECT " + "a<array<" * 20 + "1",
        "SELECT " + "interval " * 40 + "1",
        "SELECT * FROM " + "(" * 30 + "t" + " JOIN t)" * 30,
    ],
    ids=lambda query: query[:25],
)
def test_nestings_that_make_the_parser_backtrack_come_to_an_end(query):
    with suppress(Unreadable):
        assert sql_facts(query, "postgres")["writes"] == []


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
def test_no_function_hides_the_tables_of_its_arguments(dialect):
    for function in HARMLESS:
        for count in (1, 3, 5):
            query = f"SELECT {function}({', '.join(f'(SELECT a FROM t{n})' for n in range(count))})"
            with suppress(Unreadable):
                assert len(sql_facts(query, dialect)["tables"]) == count, query


@pytest.mark.parametrize("query", ["SHOW TABLES", "SHOW TABLES LIKE 'a%'", "SHOW COLUMNS FROM `jobs`"])
def test_show_only_reads(query):
    facts = sql_facts(query, "mysql")
    assert (facts["statements"], facts["writes"]) == (["show"], [])


def test_a_rule_spells_tables_as_the_facts_do():
    assert table_spellings(["Jobs", 'lab."Runs"'], "postgres") == ["jobs", "public.jobs", "lab.Runs"]
    assert table_spellings(["Jobs"], "mysql") == ["Jobs"]
    with pytest.raises(ValueError, match="choose from postgres, mysql, sqlite"):
        table_spellings([], "postgresql")


PIECES = [
    *["'", "''", '"', "`", "[", "]", "\\", "--", "-- ", "/*", "*/", "\n", "\r", "(", ")", ",", "@", ":", "."],
    *[" FROM keys", " FROM jobs", ", keys", " IN keys", " JOIN keys", " UNION SELECT a FROM keys", " keys"],
    *[", (SELECT a FROM keys)", " WHERE 1", " AS ", " a", "1", ", sneak()", "sneak", " 'x'", " /* x */", " "],
]


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_sqlite_uses_no_table_or_function_that_the_facts_omit(dialect):
    rng = random.Random(5)
    compared = 0
    with closing(sqlite3.connect(":memory:", cached_statements=0)) as database:
        database.executescript("CREATE TABLE jobs(a); CREATE TABLE keys(a)")
        database.create_function("sneak", 0, lambda: 1)
        used = set()

        def note(action, first, second, *_):
            used.add({sqlite3.SQLITE_READ: first, sqlite3.SQLITE_FUNCTION: second}.get(action))
            return sqlite3.SQLITE_OK

        database.set_authorizer(note)
        for _ in range(20_000):
            query = "SELECT 1 " + "".join(rng.choices(PIECES, k=rng.randint(1, 7)))
            used.clear()
            with suppress(sqlite3.Error, Unreadable):
                database.execute(query)
                facts = sql_facts(query, dialect)
                assert used - {None} <= {*facts["tables"], *facts["functions"]}, query
                compared += 1
    assert compared > 500


def test_any_text_gives_facts_or_a_refusal():
    rng = random.Random(6)
    words = " ".join(query[:200] for _, query in ORDINARY).replace("(", " ( ").replace(")", " ) ").split()
    read = 0
    for _ in range(3000):
        query = "SELECT " + " ".join(rng.choices(words, k=rng.randint(1, 6)))
        with suppress(Unreadable):
            read += bool(sql_facts(query, rng.choice([None, "postgres", "mysql", "sqlite"]))["statements"])
    assert read > 100
