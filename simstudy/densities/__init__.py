"""Known densities with exact samplers, and the target that scores estimates against them."""

BUILTIN = {
    "NBm": "simstudy.densities.paper:NBm",
    "NBs": "simstudy.densities.paper:NBs",
    "BTm": "simstudy.densities.paper:BTm",
    "BTs": "simstudy.densities.paper:BTs",
    "copula": "simstudy.densities.paper:Copula",
    "independent": "simstudy.densities.copulas:Independent",
    "markov-chain": "simstudy.densities.bayesian:MarkovChain",
    "bayesian-network": "simstudy.densities.bayesian:BayesianNetwork",
    "c-vine": "simstudy.densities.copulas:CVine",
    "d-vine": "simstudy.densities.copulas:DVine",
    "fgm": "simstudy.densities.copulas:FGM",
    "cliques": "simstudy.densities.cliques:Cliques",
    "mixture": "simstudy.densities.mixture:Mixture",
}
