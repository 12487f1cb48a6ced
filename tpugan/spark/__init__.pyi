from .preparation import prepare as prepare
from .training import train as train
