"""These are the keys of a policy file and the values that they take. Editors show their docstrings."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    model_validator,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import DEFAULT_BLOCK, DEFAULT_WARN, Mode, Verdict
from verdictd.policy import times
from verdictd.policy.dates import DateRange, YearlyDate, parse_dates

T = TypeVar("T")


def _typed(parse: Callable[[str], object]) -> PlainValidator:
    def validate(value: object) -> object:
        if not isinstance(value, str):
            raise ValueError("needs a single value")
        try:
            return parse(value)
        except UserError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validate, json_schema_input_type=str)


def _tidied(change: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: change(value) if isinstance(value, str) else value)


def _as_list(value: object) -> object:
    return [] if value is None else value if isinstance(value, list) else [value]


Lower = _tidied(str.lower)
Many = Annotated[list[T], BeforeValidator(_as_list)]
Section = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]
TextOr = Annotated[
    Annotated[str, Tag("<text>")] | Annotated[T, Tag("<keys>")],
    Discriminator(lambda value: "<keys>" if isinstance(value, dict) else "<text>"),
]
Threshold = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), _tidied(lambda t: t.replace(",", "."))]
Name = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f\x7f]+$")]
Category = Annotated[Name, AfterValidator(str.lower)]
AllowOrBlock = Annotated[Literal["allow", "block"], Lower]
TimeOfDay = Annotated[int, _typed(times.parse_time_of_day)]
DateItem = Annotated[list[DateRange | YearlyDate], _typed(parse_dates)]


class KnownKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    def given(self) -> dict[str, Any]:
        """Returns what the file sets, so that it can be laid over what the file leaves alone."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class Thresholds(KnownKeys):
    block: Threshold = DEFAULT_BLOCK
    """BLOCK at this score or above."""
    warn: Threshold = DEFAULT_WARN
    """WARN at this score or above."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if {"block", "warn"} <= self.model_fields_set and self.warn > self.block:
            raise ValueError(f"`warn` ({self.warn}) is above `block` ({self.block})")
        return self


class Warnings(KnownKeys):
    may_continue: bool = Field(True, alias="continue")
    """Whether the warning page offers "continue"."""
    tunnel: AllowOrBlock = "block"
    """What a warning does to an uninspected HTTPS tunnel, where no page can show."""


class CategorySettings(Thresholds, Warnings):
    enabled: bool = True
    """If false, neither the model nor a feed acts on the category."""


class ListItem(KnownKeys):
    entry: str | None = None
    """A host, URL, address or range."""
    file: str | None = None
    """A list file or squidGuard folder."""
    regex: str | None = None
    """An RE2 expression, searched for in the URL in any letter case."""
    category: Category | None = None
    until: str | None = None
    """When the item expires."""
    suffixes: bool = False
    """Whether the file may name whole top-level domains."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.entry, self.file, self.regex))) != 1:
            raise ValueError("needs exactly one of `entry`, `file` and `regex`")
        if self.suffixes and not self.file:
            raise ValueError("takes `suffixes` only with `file`")
        return self


class Place(KnownKeys):
    """The top level, a group and a schedule can each set these."""

    thresholds: Section[Thresholds] = Field(default_factory=Thresholds)
    warnings: Section[Warnings] = Field(default_factory=Warnings)
    categories: Section[dict[str, Section[CategorySettings]]] = {}
    whitelist: Many[TextOr[ListItem]] = []
    allowlist: Many[TextOr[ListItem]] = []
    """Another name for `whitelist`."""
    blacklist: Many[TextOr[ListItem]] = []
    blocklist: Many[TextOr[ListItem]] = []
    """Another name for `blacklist`."""
    mode: Annotated[Mode, Lower] = "enforce"
    """monitor-model: lists act, and the model only records. monitor: nothing acts."""
    default: AllowOrBlock = "allow"
    """block: only whitelisted sites."""
    ip_addresses: AllowOrBlock = "allow"
    """block: refuse URLs whose host is a public IP address."""
    safe_search: bool = False
    """Have a proxy that inspects TLS enforce safe search."""


class InnerPlace(Place):
    """A group and a schedule can each set this too."""

    inherit: bool = True
    """false: no whitelist entry or override from above applies here. Blacklists still do."""


class ScheduleKeys(InnerPlace):
    name: Name | None = None
    """Shown on the block page."""
    days: Annotated[Many[Annotated[set[int], _typed(times.parse_days)]], Field(min_length=1)] = Field(
        default_factory=lambda: [set(range(7))]
    )
    """The days on which the period starts. Default: every day."""
    dates: Annotated[Many[DateItem], Field(min_length=1)] = Field(default_factory=list)
    """The period starts only on these: 2027-05-12, 2027-06-01..2027-06-04, or *-12-25 for every year."""
    except_dates: Many[DateItem] = Field(default_factory=list, alias="except")
    """The period does not start on these dates."""
    start: TimeOfDay = Field(default_factory=int, alias="from")
    end: TimeOfDay = Field(default_factory=int, alias="to")
    """At or before `from`, this is on the next day."""


class ClientFile(KnownKeys):
    file: str


class GroupKeys(InnerPlace):
    name: Name | None = None
    clients: Many[TextOr[ClientFile]] = []
    """Addresses, ranges, `user:NAME`, `group:DIRECTORY GROUP`, or files of them."""
    schedules: Many[ScheduleKeys] = []


class FeedKeys(KnownKeys):
    name: Name | None = None
    source: Annotated[str, Field(min_length=1)]
    """An http(s) URL, a file or a folder. In a URL, ${NAME} stands for that environment variable."""
    category: Category | None = None
    categories: Section[dict[str, Category]] = {}
    """For an archive or folder: each folder to use, with its category."""
    refresh: Annotated[float, _typed(times.parse_duration)] = Field(default_factory=lambda: 86400.0)
    """How often a URL is downloaded. Default: 24h."""
    suffixes: bool = False
    """Whether the feed may name top-level domains and public suffixes, such as co.za."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.category and self.categories:
            raise ValueError("takes `category` or `categories`, not both")
        return self


class ExpectationKeys(KnownKeys):
    url: str
    verdict: Annotated[Verdict, _tidied(str.upper)]
    """What the policy says, whether or not a monitor mode enforces it."""
    client: str | None = None
    user: str | None = None
    groups: Many[str] = []
    at: str | None = None
    category: Category | None = None


class PolicyFile(Place):
    """A verdictd policy. Every key is optional."""

    feeds: Many[FeedKeys] = []
    timezone: Annotated[ZoneInfo | None, _typed(times.parse_zone)] = None
    """For schedules and dates. Default: the machine's."""
    groups: Many[GroupKeys] = []
    """The first group that holds the client applies."""
    default_group: str | None = None
    """For missing and unmatched clients. Default: the top level."""
    tests: Many[ExpectationKeys] = []
    """Run before every reload."""


class OverrideKeys(KnownKeys):
    entry: str
    group: str | None = None
    """Default: every client."""
    until: str | None = None
    by: str | None = None
    note: str | None = None


class OverridesFile(KnownKeys):
    """The console adds these whitelist entries, in the state folder."""

    whitelist: Many[TextOr[OverrideKeys]] = []


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        """A list may be left empty, and one item needs no brackets."""
        several = super().list_schema(schema)
        return {"anyOf": [several, several["items"], {"type": "null"}]}


def editor_schema() -> str:
    schema = PolicyFile.model_json_schema(schema_generator=_ForEditors)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=1) + "\n"
