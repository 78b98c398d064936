"""Large-neighbourhood search: take a few trains out of the plan, and put them back in another order.

The method follows Li et al. 2021 ("Scalable Rail Planning and Replanning") and arXiv 2306.06455.
"""
