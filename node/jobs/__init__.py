"""The engine that moves jobs from an acknowledged image to a result that is ready for delivery.

A job is the node's work on one series. `scheduler` runs these steps in `pleura serve`, in this order:

    indexing     records the files in the spool's inbox as studies, series and instances, and opens a job per series
    dispatch     queues a study once its images pause, and again if its worker dies; `node.worker` then analyses it
    publishing   makes the worker's outcomes final once no more images are likely; `node.delivery` then sends them
    comparisons  replaces a recent result whose prior has changed; `priors` looks for that prior in the archives
    retention    deletes the images that no job needs any more, and erases findings that are too old

`owed` decides what each destination should get, and `deliveries` queues it. `fetching` retrieves old studies from
archives, and `actions` holds what users ask for, such as a retry. `recovery` deals with a lost database, and a clock
that was set back.
`withdrawal` takes a result back, as `refiling` does when its images come again under another identity, and `erasure`
deletes a study or a patient.

`review` stores a reader's acceptance or correction, and `waiting_segs` resumes the SEGs that had to wait.
`trials` hands out the studies on which candidate weights are tried.

Each step writes in transactions, and can safely be repeated after a crash.
"""
