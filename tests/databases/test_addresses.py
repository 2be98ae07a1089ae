from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abkit.addresses import address_of, without_secrets

PASSWORDS = st.text("aZ9@:/?#&=;' \\é+[]", max_size=12).map(lambda text: f"x{text}x")


@given(PASSWORDS)
def test_a_password_is_read_whole_and_never_shown(password):
    quoted = password.replace("\\", "\\\\").replace("'", "\\'")
    for text, shown in {
        f"postgresql://me:{password}@db:5/shop": "postgresql://me@db:5/shop",
        f"postgresql://me:{quote(password, safe='')}@db/shop?port=5": "postgresql://me@db/shop?port=5",
        f"postgresql://db/shop?password={password}&user=a@b": "postgresql://db/shop?user=a%40b",
        f"host=db password='{quoted}' dbname='my shop'": "host=db dbname='my shop'",
    }.items():
        address = address_of(text)
        assert (address.secrets, without_secrets(text)) == ({"password": password}, shown)
        assert "x" not in repr(address) + without_secrets(Path(text))


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:hunter/shop",
        "postgresql://db/shop?passwrd=hunter",
        "postgresql://db/shop?sslmode=require&sslpassword=hunter",
        "postgresql://me:a?host=hunter@db/shop",
        "host=db dbname=shop pasword=hunter",
        "password=a hunter=b",
        "snowflake://db/shop?token=hunter",
    ],
)
def test_a_mistyped_address_hides_it_too(text):
    assert "hunter" not in without_secrets(text)


@pytest.mark.parametrize("text", ["host=a/part.csv", "user=7", "C:/data.csv", "dbname=a/b.csv"])
def test_paths_are_no_addresses(text):
    assert address_of(text) is None


@pytest.mark.parametrize(
    "text", ["s3://lake/a@b/day=1", "dbfs:/lake/part-?.csv", "abfss://a@b.net/c"]
)
def test_places_with_no_secret_are_shown_as_given(text):
    assert without_secrets(text) == text
