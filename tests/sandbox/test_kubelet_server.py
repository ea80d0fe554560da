import ssl

import aiohttp
import pytest

from muster.sandbox import credentials
from muster.sandbox.kubelet.server import serving


async def test_only_the_holder_of_the_api_servers_certificate_is_answered(tmp_path):
    own, strangers = (credentials.certificate(tmp_path / name) for name in ("kubelet-client", "stranger"))
    async with serving(None, tmp_path) as port, aiohttp.ClientSession() as http:

        async def status(certificate):
            tls = ssl.create_default_context(cafile=tmp_path / "kubelet.crt")
            if certificate:
                tls.load_cert_chain(*certificate)
            async with http.get(f"https://127.0.0.1:{port}/", ssl=tls) as response:
                return response.status

        assert await status(own) == 404
        for certificate in (None, strangers):
            with pytest.raises(aiohttp.ClientError):
                await status(certificate)
