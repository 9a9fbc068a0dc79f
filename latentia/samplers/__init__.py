"""PyMC step methods: thin wrappers over the kernels. Importing them lets `pm.sample` assign them."""

from pymc.step_methods import STEP_METHODS

from latentia.samplers.bicluster_gibbs import BiclusterGibbs
from latentia.samplers.latent_gibbs import LatentGibbs
from latentia.samplers.partition_gibbs import PartitionGibbs

# Ties go to the earliest entry, and PyMC's own steps already call themselves ideal for a Bernoulli.
STEP_METHODS[:0] = [BiclusterGibbs, LatentGibbs, PartitionGibbs]
