"""The classes of MAESTRO Real, as DCASE 2024 task 4 uses them."""

SCORED = (
    "birds_singing",
    "brakes_squeaking",
    "car",
    "children voices",
    "cutlery and dishes",
    "footsteps",
    "large_vehicle",
    "metro approaching",
    "metro leaving",
    "people talking",
    "wind_blowing",
)
CLASSES = (
    *SCORED,
    "announcement",
    "cash register beeping",
    "coffee machine",
    "door opens/closes",
    "furniture dragging",
    "shopping cart",
)
AS_DESED = {
    "people talking": "Speech",
    "children voices": "Speech",
    "announcement": "Speech",
    "cutlery and dishes": "Dishes",
    "dog_bark": "Dog",
}
