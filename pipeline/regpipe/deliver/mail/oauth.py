"""Gets an access token for mail, by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import json
from pathlib import Path
from urllib.parse import quote_plus, urlencode, urlsplit

from regpipe.config.delivery import OAuthConfig
from regpipe.deliver.network import WebServer
from regpipe.errors import DeliveryError


def fetch_token(oauth: OAuthConfig, secret: str, timeout: float, retries: int, ca_file: Path | None) -> str:
    name = f"the token server {urlsplit(oauth.token_url).netloc}"
    form = {"grant_type": "client_credentials", "client_id": oauth.client_id, "client_secret": secret}
    status, reply = WebServer(oauth.token_url, name, timeout, retries, ca_file).post(
        urlencode(form | ({"scope": oauth.scope} if oauth.scope else {})).encode(),
        {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"},
        repeatable=True,
    )
    try:
        answer = dict(json.loads(reply))
    except (ValueError, TypeError):
        answer = {}
    if status == 200 and isinstance(token := answer.get("access_token"), str) and token:
        return token
    said = " ".join(
        [str(status), *(str(answer[key]) for key in ("error", "error_description") if key in answer)]
    )
    said = said.replace(secret, "***").replace(quote_plus(secret), "***").splitlines()[0][:300]
    raise DeliveryError(
        f'{name} gave no token ("{said}"). Check token_url, client_id and scope in email.oauth, '
        "and that the secret is right and has not expired."
    )
