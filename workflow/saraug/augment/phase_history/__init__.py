"""The sparse scattering-centre model of the paper's Eqs. (1) and (2): its forward operator, and its fit to a chip."""
