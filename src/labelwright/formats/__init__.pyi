from .intake import Imported as Imported
from .registry import Format as Format
from .registry import Written as Written
from .registry import detect as detect
from .registry import get as get
from .registry import names as names
from .registry import read as read
from .registry import write as write
