"""A signed-in client for the pages, with CSRF protection left on."""

import html
import re

from orderwatch.monitor.accounts import add_user, first_link, issue_link
from orderwatch.web.app import create_app


class Client:
    def __init__(self, desk, signed_in=True, name=None):
        self.app = create_app(desk.context)
        self.app.config["PROPAGATE_EXCEPTIONS"] = True
        self.http = self.app.test_client()
        if name:
            add_user(desk.context, name, None)
            self.http.get(issue_link(desk.context, name))
        elif signed_in:
            self.http.get(first_link(desk.context))

    def text(self, path):
        response = self.http.get(path)
        assert response.status_code == 200
        return words(response)

    def items(self, path="/"):
        return re.findall(r'data-item="(\w+)"', self.http.get(path).text)

    def post(self, path, **form):
        token = re.search(r'name="csrf_token" value="(.*?)"', self.http.get("/sign-in").text)[1]
        return self.http.post(path, data=form | {"csrf_token": token}, follow_redirects=True)


def words(response):
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", response.text).split()))
