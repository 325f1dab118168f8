"""Known densities with exact samplers. Each is imported only when it is asked for."""

BUILTIN = {
    "NBm": "simstudy.densities.truths.paper:NBm",
    "NBs": "simstudy.densities.truths.paper:NBs",
    "BTm": "simstudy.densities.truths.paper:BTm",
    "BTs": "simstudy.densities.truths.paper:BTs",
    "copula": "simstudy.densities.truths.paper:Copula",
    "independent": "simstudy.densities.truths.copulas:Independent",
    "markov-chain": "simstudy.densities.truths.bayesian:MarkovChain",
    "bayesian-network": "simstudy.densities.truths.bayesian:BayesianNetwork",
    "c-vine": "simstudy.densities.truths.copulas:CVine",
    "d-vine": "simstudy.densities.truths.copulas:DVine",
    "fgm": "simstudy.densities.truths.copulas:FGM",
    "cliques": "simstudy.densities.truths.cliques:Cliques",
    "mixture": "simstudy.densities.truths.mixture:Mixture",
    "marron-wand": "simstudy.densities.truths.real:MarronWand",
    "normal-mixture": "simstudy.densities.truths.real:NormalMixture",
    "student": "simstudy.densities.truths.real:Student",
    "banana": "simstudy.densities.truths.real:Banana",
    "funnel": "simstudy.densities.truths.real:Funnel",
}
