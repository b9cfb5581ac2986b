import base64, datetime, hashlib, ipaddress, json, os, ssl, subprocess, sys, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

PASSWORD, PORT, TLS_PORT = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
PEM = serialization.Encoding.PEM
KEY = rsa.generate_private_key(65537, 2048)


def certificate(subject, extension):
    name = lambda text: x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name("authority"), name(subject), KEY.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - day).not_valid_after(now + day).add_extension(extension, False)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(PEM)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def manifest(name, folder):
    kind = "cncf.helm.chart.content.v1" if name.startswith("charts/") else "oci.image.layer.v1"
    layer = lambda file: {"mediaType": f"application/vnd.{kind}.tar+gzip", "digest": digest(file.read_bytes())}
    return json.dumps({"schemaVersion": 2, "layers": [layer(it) for it in sorted(folder.iterdir())]}).encode()


class Handler(BaseHTTPRequestHandler):
    def answer(self, body, status=200, headers={}):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        scheme, _, proof = self.headers.get("Authorization", "").partition(" ")
        has_password = scheme == "Basic" and base64.b64decode(proof).decode().endswith(":" + PASSWORD)
        if path.endswith("/default/token") and self.headers["Metadata-Flavor"] == "Google":
            self.answer({"access_token": PASSWORD})
        elif path.endswith("/sync@p.iam.gserviceaccount.com:generateAccessToken") and proof == PASSWORD:
            self.answer({"accessToken": PASSWORD})
        elif path == "/app/installations/7/access_tokens":
            signed, _, signature = proof.rpartition(".")
            KEY.public_key().verify(base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
            self.answer({"token": PASSWORD}, 201)
        elif path.startswith("/v2/") and proof == "pull":
            self.registry(*path[4:].rsplit("/", 2))
        elif path.startswith("/v2/"):
            realm = f"{'https' if self.server.server_port == TLS_PORT else 'http'}://{self.headers['Host']}/token"
            self.answer({}, 401, {"WWW-Authenticate": f'Bearer realm="{realm}",service="forge"'})
        elif not has_password and self.headers["Cookie"] != "session=" + PASSWORD:
            self.answer({}, 401, {"WWW-Authenticate": 'Basic realm="forge"'})
        elif path == "/token":
            self.answer({"token": "pull"})
        elif path.startswith("/git/"):
            self.git(path[4:], query, body)
        elif Path(path[1:]).is_file():
            self.answer(Path(path[1:]).read_bytes())
        else:
            self.answer({}, 404)

    do_POST = do_GET

    def registry(self, name, what, which):
        tags = sorted(Path("images", name).glob("*"))
        found = {("tags", "list"): {"tags": [tag.name for tag in tags]}}
        for tag in tags:
            found["manifests", tag.name] = found["manifests", digest(manifest(name, tag))] = manifest(name, tag)
            found.update({("blobs", digest(it.read_bytes())): it.read_bytes() for it in tag.iterdir()})
        self.answer(found.get((what, which), {}), 200 if (what, which) in found else 404)

    def git(self, path, query, body):
        variables = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": os.getcwd(), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path,
            "QUERY_STRING": query, "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        head, _, body = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(body, int(headers.pop("Status", "200")[:3]), headers)


Path("app.pem").write_bytes(KEY.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()))
Path("authority.pem").write_bytes(certificate("authority", x509.BasicConstraints(True, None)))
Path("server.pem").write_bytes(certificate("forge", x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])))
threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever, daemon=True).start()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "app.pem")
secure = ThreadingHTTPServer(("127.0.0.1", TLS_PORT), Handler)
secure.socket = context.wrap_socket(secure.socket, server_side=True)
secure.serve_forever()
