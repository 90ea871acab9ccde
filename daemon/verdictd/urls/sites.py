"""Which site a host belongs to, by the Public Suffix List that ships with `publicsuffixlist`."""

from functools import cache

from publicsuffixlist import PublicSuffixList

from verdictd.urls.canonical import Url


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def site_of(url: Url) -> str:
    """The registrable domain; each tenant of a shared host, such as `name.pages.dev`, is a site."""
    if url.address is not None:
        return url.host
    return _suffixes().privatesuffix(url.host) or url.host
