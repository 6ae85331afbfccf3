"""Fixed: the module names its distribution, with the size of each axis."""

from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import MultiRecall, learn, new_stack


class Module(MaskedLSTMModule):
    def setup(self) -> None:
        super().setup()
        sizes = self.action_space.nvec.tolist()
        self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=sizes)


learn(new_stack(MultiRecall, Module), goal=0.9)
