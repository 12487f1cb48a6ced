from tpugan import Data
from tpugan.models import NextFrame
from tpugan.networks import FrameDecoder, FrameEncoder

CASES = {
    "next_frame": {
        "model": NextFrame(encoder=FrameEncoder(4, 2), decoder=FrameDecoder(4, 2), factors=6),
        "data": Data("paddle_ball:80", size=(10, 8)),
        "learning_rate": 3.0,
    },
}
