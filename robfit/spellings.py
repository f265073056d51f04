"""The arguments of R's functions that robfit spells differently, and what to write for each."""

_INSTEAD = {
    "lambda s": "lam=",
    "alpha": "penalty=ElasticNet(alpha)",
    "nfolds cv.k": "lam=CV(folds=10)",
    "foldid fold": "lam=CV(folds=labels), with each row's fold",
    "groups": "cluster=, or lam=CV(groups=)",
    "clusters id": "cluster=",
    "type.measure": 'lam="cv", which scores the deviance, capped under a robust loss',
    "nlambda lambda.min.ratio lambda.min": "robfit.path(..., lam=grid) for a grid of your own",
    "penalty.factor penalty.loadings": 'penalty_factor={"x": 0.5}, or unpenalized="x" for 0',
    "lower.limits upper.limits lower upper positive": "limits=(lower, upper)",
    "exclude": "- x in the formula",
    "dfmax pmax": "a larger lam=, which selects fewer terms",
    "gamma": "penalty=SCAD(a=) for ncvreg's, loss=Huber(c=) for hqreg's, relax=True for glmnet's",
    "na.action na.rm": 'na_action="drop" for na.omit, or na_action="raise" for na.fail',
    "contrasts": "C(g, contr.sum) in the formula",
    "intercept fit.intercept": "- 1 in the formula, or intercept=False in fit_matrix",
    "normalize": "standardize=",
    "tau": "loss=Quantile(tau)",
    "psi": 'loss=, such as "huber" or "tukey"',
    "method": 'loss=, such as "tukey" for MM, "huber" for M and Mqle, or "lts"',
    "k tuning.psi tcc cc": "loss=Huber(c=) or loss=Tukey(c=)",
    "weights.on.x": 'leverage="mallows"',
    "link": 'family=Binomial(link="probit"), say',
    "parallel ncores": "n_jobs=",
    "trace trace.it trace.lev verbose": "progress=True",
    "random.state set.seed": "seed=",
    "newdata newx": "m.predict(newdata) on the fit",
}
_NEEDLESS = {
    "control maxit max.iter max.it thresh tol eps epsilon acc": "robfit solves to full precision",
    "start init etastart mustart": "robfit finds its own robust start",
    "model x y qr keep": "a fit keeps its data",
    "singular.ok": "an aliased column gets the coefficient 0 and a note",
}
_ADVICE = {name: f" Write {text}." for names, text in _INSTEAD.items() for name in names.split()}
_ADVICE |= {name: f" Drop it: {why}." for names, why in _NEEDLESS.items() for name in names.split()}


def advice(name: str) -> str:
    """A sentence for R's name, with dots or underscores; empty if it is not one."""
    return _ADVICE.get(name.lower().replace("_", ".").strip("."), "")
