"""A stand-in for the servers that issue access tokens: OAuth, STS, IAM Credentials and the metadata server."""

import base64
import json
import pathlib

from .server import Request, Server

ACCOUNT = "watcher@acme-ops.iam.gserviceaccount.com"


def key_id_of(token: str) -> str | None:
    """Which service account key signed a token."""
    if token.count(".") != 2:
        return None
    return json.loads(base64.urlsafe_b64decode(token.split(".")[0] + "=="))["kid"]


class TokenServer(Server):
    SECRETS = ("client-secret-1", "refresh-secret-2", "subject-secret-3")

    def __init__(self, tls=None) -> None:
        self._valid: list[str] = []
        super().__init__(self._route, tls)

    def accepts(self, token: str) -> bool:
        return token in self._valid

    def expire_all(self) -> None:
        self._valid = []

    def _issue(self, kind: str) -> str:
        self._valid.append(token := f"{kind}-token-{len(self.requests)}")
        return token

    def _route(self, request: Request) -> dict | str:
        bearer = {"token_type": "Bearer", "expires_in": 3600}
        match request.path:
            case ["token"]:
                assert self.SECRETS[1] in request.text
                return bearer | {"access_token": self._issue("user")}
            case ["sts"]:
                assert self.SECRETS[2] in request.text
                kind = "urn:ietf:params:oauth:token-type:access_token"
                return bearer | {"access_token": self._issue("federated"), "issued_token_type": kind}
            case ["v1", "projects", "-", "serviceAccounts", _]:
                assert request.headers["authorization"].startswith("Bearer user-token")
                return {"accessToken": self._issue("impersonated"), "expireTime": "2099-01-01T00:00:00Z"}
            case ["computeMetadata", "v1", "instance", "service-accounts", "default", wanted]:
                assert request.headers["metadata-flavor"] == "Google"
                return ACCOUNT if wanted == "email" else bearer | {"access_token": self._issue("metadata")}
        raise AssertionError("no such call")

    def user_login(self) -> dict:
        secrets = {"client_secret": self.SECRETS[0], "refresh_token": self.SECRETS[1]}
        return {"type": "authorized_user", "client_id": "client", "token_uri": f"{self.url}/token"} | secrets

    def federation(self, subject_file: pathlib.Path) -> dict:
        subject_file.write_text(self.SECRETS[2])
        return {
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.url}/sts",
            "credential_source": {"file": str(subject_file)},
        }

    def impersonation(self) -> dict:
        url = f"{self.url}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken"
        return {
            "type": "impersonated_service_account",
            "service_account_impersonation_url": url,
            "source_credentials": self.user_login(),
        }
