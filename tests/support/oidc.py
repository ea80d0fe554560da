"""An OpenID Connect provider on loopback."""

import base64
import hashlib
import os
import threading
from contextlib import contextmanager
from unittest.mock import patch

import flask
import oidc_provider_mock
from werkzeug.serving import make_server


@contextmanager
def provider():
    """Its issuer. The provider lacks PKCE, so that check is added here."""
    app, challenges = oidc_provider_mock.app(require_client_registration=True, require_nonce=True), set()

    @app.before_request
    def require_pkce():
        request = flask.request
        if request.args.get("code_challenge_method") == "S256":
            challenges.add(request.args["code_challenge"])
        if request.path == "/oauth2/token":
            hashed = hashlib.sha256(request.form["code_verifier"].encode()).digest()
            if base64.urlsafe_b64encode(hashed).decode().rstrip("=") not in challenges:
                return {"error": "invalid_grant"}, 400
        return None

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        with patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"):
            yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
