"""An OpenID Connect provider on loopback. It checks its client as a real one does, and its tokens can be spoilt."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.http_server import LoopbackServer, QuietHandler

CLIENT_ID, CLIENT_SECRET = "varve", "a secret: with + and %"

Claims = dict[str, Any]
Answer = tuple[int, object]


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


class Provider:
    """Runs for the length of a `with` block. Whoever comes to log in is given `claims`, where None leaves one out."""

    def __init__(self) -> None:
        self.key, self.key_id = new_key(), "first"
        self.claims: Claims = {}
        self.sign: Callable[[Claims], str] = self.sign_properly
        self.is_down = False
        self._codes: dict[str, tuple[dict[str, str], Claims]] = {}
        answer = self._answer

        class Handler(QuietHandler):
            def do_GET(self) -> None:
                url, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, body = answer(url.path, dict(parse_qsl(url.query or form)), self.headers["Authorization"])
                self.send_response(status)
                if status == 302:
                    self.send_header("Location", str(body))
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_POST = do_GET

        self._server = LoopbackServer(Handler)
        self.issuer = f"{self._server.url}/realm"
        self.env = {
            "VARVE_OIDC_ISSUER": self.issuer,
            "VARVE_OIDC_CLIENT_ID": CLIENT_ID,
            "VARVE_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        }

    def __enter__(self) -> "Provider":
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def sign_properly(self, claims: Claims) -> str:
        return jwt.encode(claims, self.key, "RS256", {"kid": self.key_id})

    def code(self, **request: str) -> str:
        code = secrets.token_urlsafe()
        self._codes[code] = request, self.claims
        return code

    def _answer(self, path: str, given: dict[str, str], authorization: str | None) -> Answer:
        match path.removeprefix("/realm/"):
            case _ if self.is_down:
                return 500, None
            case ".well-known/openid-configuration":
                names = ["authorization_endpoint", "token_endpoint", "jwks_uri"]
                return 200, {"issuer": self.issuer} | {name: f"{self.issuer}/{name}" for name in names}
            case "jwks_uri":
                key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
                return 200, {"keys": [{"kty": "unheard of"}, key | {"kid": self.key_id}]}
            case "authorization_endpoint":
                expected = {"client_id": CLIENT_ID, "response_type": "code", "code_challenge_method": "S256"}
                if not (expected.items() <= given.items() and "openid" in given["scope"].split()):
                    return 400, None
                return (
                    302,
                    f"{given['redirect_uri']}?{urlencode({'state': given['state'], 'code': self.code(**given)})}",
                )
            case "token_endpoint":
                return self._exchange(given, authorization or "")
        return 404, None

    def _exchange(self, form: dict[str, str], authorization: str) -> Answer:
        client = base64.b64decode(authorization.removeprefix("Basic ")).decode().split(":")
        if list(map(unquote_plus, client)) != [CLIENT_ID, CLIENT_SECRET]:
            return 401, {"error": "invalid_client"}
        request, claims = self._codes.pop(form["code"], ({}, {}))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if request.get("redirect_uri") != form["redirect_uri"] or request.get("code_challenge", challenge) != challenge:
            return 400, {"error": "invalid_grant"}
        claims = {
            "iss": self.issuer,
            "aud": CLIENT_ID,
            "exp": int(time.time()) + 600,
            "nonce": request.get("nonce"),
        } | claims
        token = self.sign({name: value for name, value in claims.items() if value is not None})
        return 200, {"access_token": "unused", "token_type": "Bearer", "id_token": token}
