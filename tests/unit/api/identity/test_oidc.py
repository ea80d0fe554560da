"""What makes an ID token unacceptable. No honest provider issues these, so they are signed here."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from muster.api.identity.oidc import OidcUser, user_from_id_token
from muster.api.settings import ApiSettings
from muster.api.web import ProblemError

ISSUER = "https://id.example.com"
SETTINGS = ApiSettings(database_url="postgresql://", oidc_issuer=ISSUER, oidc_client_id="muster")
RETIRED, KEY, FOREIGN = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
PUBLISHED = [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) for key in (RETIRED, KEY)]


def read(key=KEY, algorithm="ES256", **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "sub": "1", "aud": "muster", "iat": now, "exp": now + 60, "nonce": "n"}
    claims |= {"email": "A@example.com", "groups": ["b", "a", 3]} | changes
    token = jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm)
    return user_from_id_token(token, PUBLISHED, "n", SETTINGS)


def test_a_good_one_names_a_person():
    assert read() == read(aud=["muster", "other"], azp="muster") == OidcUser(f"{ISSUER} 1", "a@example.com", ["a", "b"])


def test_a_lookalike_letter_does_not_become_anothers_name():
    assert read(email="\N{KELVIN SIGN}@example.com").name != "k@example.com"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"key": FOREIGN}, "no key"),
        ({"key": None, "algorithm": "none"}, "public key"),
        ({"key": "s" * 32, "algorithm": "HS256"}, "public key"),
        ({"iss": "https://id.example"}, "issuer"),
        ({"aud": "other"}, "Audience"),
        ({"aud": ["muster", "other"]}, "azp"),
        ({"azp": "other"}, "azp"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"iat": 2**32}, "not yet valid"),
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"email": None}, "email"),
        ({"email": "a\0@example.com"}, "email"),
        ({"email_verified": False}, "verified"),
        ({"groups": {"a": 1}}, "groups"),
    ],
)
def test_a_bad_one_is_refused_with_the_reason(changes, reason):
    with pytest.raises(ProblemError, match=reason):
        read(**changes)
