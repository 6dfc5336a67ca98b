"""The durable flow from an acknowledged image to a delivered result.

    indexing     inbox -> studies, series, instances, and one open job per series     in `pleura serve`
    dispatch     after a lull, queue a review of the study; queue it again if it is lost
    review       choose among the study's open jobs, analyse, write results, hold them  in a worker
    publishing   once the study is quiet, make the held verdicts final                in `pleura serve`
    courier      deliver each object to each destination
    retention    delete images that no job needs

Each step is one transaction on the tables in `tables`, and can be done again after a crash.
"""
