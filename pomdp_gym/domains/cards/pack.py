"""What the games of dealt cards share.

A state counts the cards dealt, and holds those that the game will ask about. Each card is drawn as
it is dealt, which is the same as shuffling first, so the state is all that a perfect memory keeps.
"""

from typing import Any

from ...core.arrays import Array, Integers
from ...core.checks import check_integer
from ...core.jit import compiled
from ...core.model import Model
from ...core.streams import below

DECK = 52
MAX_DECKS = 32
SUITS = 4
SUIT_NAMES = ("spades", "diamonds", "clubs", "hearts")
NO_CARD = SUITS

# A state starts with the number dealt of each suit. The cards held follow, newest first.
NEWEST = SUITS

# The episode record.
MISTAKES = 0


class CardGame(Model):
    scene = "pomdp_gym.domains.cards.scene:HeldCardsScene"
    filter = "pomdp_gym.memory.candidates:RecallFilter"

    def asked_for(self, state: Array) -> int | None:
        """The place, among the cards held, of the one that the next action should name."""
        last = len(state) - NEWEST - 1
        return None if state[NEWEST + last] == NO_CARD else last

    def state_fault(self, state: Array) -> str | None:
        if state[NEWEST] == NO_CARD:
            return "no card is held"
        return "the pack is empty" if (state[:SUITS] == self.rules.copies).all() else None

    def describe_state(self, state: Array) -> str:
        held = "".join("♠♦♣♥"[card] for card in state[NEWEST:] if card != NO_CARD)
        return f"{state[:SUITS].sum()} dealt; held, newest first: {held or 'none'}"


def pack_size(decks: int) -> int:
    return DECK * check_integer("decks", decks, 1, MAX_DECKS)


@compiled
def cards_left(state: Integers, first: int, kinds: int, copies: int) -> int:
    """The cards still in a pack, given the count dealt of each kind from entry `first` on."""
    left = kinds * copies
    for kind in range(kinds):
        left -= state[first + kind]
    return left


@compiled
def deal(state: Integers, first: int, kinds: int, copies: int, stream: Integers) -> int:
    """Draw the next card's kind without replacement, and count it."""
    place, kind = below(stream, cards_left(state, first, kinds, copies)), 0
    for passed in range(kinds - 1):
        place -= copies - state[first + passed]
        kind += place >= 0
    state[first + kind] = min(state[first + kind] + 1, copies)
    return kind


@compiled
def push(state: Integers, card: int) -> None:
    """Hold a new card, and let the oldest go."""
    for entry in range(len(state) - 1, NEWEST, -1):
        state[entry] = state[entry - 1]
    state[NEWEST] = card


@compiled
def deal_first(rules: Any, state: Integers, stream: Integers) -> None:
    for entry in range(len(state)):
        state[entry] = 0 if entry < NEWEST else NO_CARD
    state[NEWEST] = deal(state, 0, SUITS, rules.copies, stream)


@compiled
def made_no_mistake(
    rules: Any, record: Integers, action: int, state: Integers, reward: float, terminated: bool
) -> bool:
    record[MISTAKES] += reward < 0
    return terminated and record[MISTAKES] == 0
