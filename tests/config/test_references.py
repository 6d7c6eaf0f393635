import base64


def headers(load, value):
    return load(f"upstreams:\n  a:\n    url: https://example.com\n    headers:\n      H: {value}\n")


def test_variables_defaults_and_escapes(load, monkeypatch):
    monkeypatch.setenv("T", "${not_again}")
    config = headers(load, "Bearer ${T} ${env:T} ${GATEPOST_TEST_UNSET:-d} $${T}")
    assert config.upstreams["a"].headers == {"H": "Bearer ${not_again} ${not_again} d ${T}"}
    assert config.needed_variables == {"T"}


def test_an_env_reference_is_a_secret(load, monkeypatch):
    monkeypatch.setenv("T", "s3cret-value")
    config = headers(load, "{env: T}")
    assert (config.upstreams["a"].headers["H"], config.secrets) == ("s3cret-value", {"s3cret-value"})


def test_a_file_reference_loses_its_bom_and_line_end(load, file):
    secret = file.with_name("token")
    secret.write_bytes(b"\xef\xbb\xbf" + base64.b64encode(b"s3cret-value\n") + b"\r\n")
    config = headers(load, "{path: token, encoding: base64}")
    assert (config.secrets, config.secret_files) == ({"s3cret-value"}, (secret,))


def test_an_empty_variable_is_no_password(refusal, monkeypatch):
    monkeypatch.setenv("T", "")
    assert "T is empty" in refusal("admin: {token: {env: T}}")
    assert "has no value" in refusal("admin: {token: '${T:-}'}")


def test_a_variable_cannot_add_keys(load, monkeypatch):
    monkeypatch.setenv("T", "x, B: y")
    assert load("upstreams: {a: {command: x, env: {A: '${T}'}}}").upstreams["a"].env == {"A": "x, B: y"}
