"""OS::Heat::RandomString."""

import random
import string
from collections.abc import Mapping
from typing import Annotated, Final

from stoker.plugin import (
    AllowedValues,
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Range,
    Refused,
    Replace,
    Resource,
    Struct,
    prop,
)

_ALPHABETS: Final[Mapping[str, str]] = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}

Count = Annotated[int, Range(1, 512)]


class CharacterClass(Struct):
    kind: Annotated[str, AllowedValues(*_ALPHABETS)] = prop(
        "The name of an alphabet.", name="class", default="lettersdigits"
    )
    min: Count = prop("How many characters, at least, come from it.", default=1)


class CharacterSequence(Struct):
    sequence: Annotated[str, Length(min=1)] = prop("The characters of an alphabet.")
    min: Count = prop("How many characters, at least, come from it.", default=1)


class RandomString(Resource, effect_free=True, reference="value"):
    """A string that is drawn once from the system's secure generator, such as a password."""

    length: Count = prop("How many characters it has.", default=32)
    character_classes: list[CharacterClass] = prop(
        "Named alphabets to draw from.", default=[{"class": "lettersdigits", "min": 1}]
    )
    character_sequences: list[CharacterSequence] = prop(
        "Further alphabets. To use these alone, set `character_classes` to `[]`.", default=[]
    )
    salt: str | None = prop("Any text. Change it to draw a new string.", default=None)

    rules = (Replace("sequence", "character_classes", lambda name: [{"class": name}]),)
    attributes = {"value": Attribute("The string; `get_resource` gives it too.", secret=True)}

    def validate(self) -> None:
        needed = sum(least for _, least in self._alphabets())
        if not needed:
            raise Invalid("there are no characters to draw from", "character_classes")
        if needed > self.length:
            raise Invalid(f"must be at least {needed}, the sum of the minimums", "length")

    async def handle_create(self, ctx: Context) -> None:
        secure, alphabets = random.SystemRandom(), self._alphabets()
        drawn = [secure.choice(letters) for letters, least in alphabets for _ in range(least)]
        everything = list({letter for letters, _ in alphabets for letter in letters})
        drawn += secure.choices(everything, k=self.length - len(drawn))
        secure.shuffle(drawn)
        await ctx.save(value="".join(drawn))

    async def handle_import(self, ctx: Context) -> None:
        value = ctx.data.get("value") or ctx.attributes.get("value")
        if not isinstance(value, str):
            raise Refused(
                'its resource_data has no "value", and a new string would not be the same'
            )
        await ctx.save(value=value)

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {"value": ctx.data.get("value")}

    def _alphabets(self) -> list[tuple[str, int]]:
        """Each with no character twice, and with its minimum."""
        return [(_ALPHABETS[each.kind], each.min) for each in self.character_classes] + [
            ("".join(set(each.sequence)), each.min) for each in self.character_sequences
        ]
