"""Processes one study in a worker: reads its headers, selects and analyses a series, and gives each job an outcome."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pleura.node.analysis import Analysis, analyse
from pleura.node.durable import make_folder, write_atomically
from pleura.node.findings import Findings, StudyTime
from pleura.node.findings.outlines import Outlines
from pleura.node.intake.checksums import damaged_images, record_checksums
from pleura.node.jobs.identify import digest
from pleura.node.jobs.instances import corrected_since
from pleura.node.jobs.waiting_segs import MODALITY
from pleura.node.refusal import Refusal
from pleura.node.results import write_results
from pleura.node.results.identity import study_time_of
from pleura.node.results.thumbnails import SideBySide, make_thumbnails
from pleura.node.selection import ChestCoverage, PublishedResult, is_whole, select_series
from pleura.node.series import Candidate, PassedOver, discover
from pleura.node.series.dicom_file import UNREADABLE
from pleura.node.series.fingerprint import fingerprint_images
from pleura.node.series.limits import INFLATES_TOO_FAR, MIN_SLICES
from pleura.node.settings.schema import AnalysisSettings
from pleura.node.storage.tables import Correction, Job, State
from pleura.node.worker.comparing import measure_prior_again, restatement_notes
from pleura.node.worker.inference import CheckedSegmenter
from pleura.node.worker.lease import OpenJob, Outcome, StudyLease, Superseded
from pleura.node.worker.measuring_again import DAMAGED, LABELS_FILE, DamagedImages, MeasuredSeries, sources_of
from pleura.node.worker.received_seg import take_segs

DELETED = "Some of its images were deleted after spool.keep_images_hours; send the whole series again."
CORRECTED = (
    "Passed over: a reader has corrected the study's result, in job {}. "
    "To replace it with the networks' own, use `pleura jobs retry {} --again --discard-correction`."
)
NOT_RESTATED = "Passed over: the comparison has not changed, or the result can't be repeated with the same outlines."
OUTDATED = "The result that it corrects has been replaced or withdrawn since."


@dataclass(frozen=True)
class CachedAnalysis:
    """A result that an earlier run computed from the same images and weights, and that is not yet published."""

    candidate: Candidate
    coverage: ChestCoverage
    outcome: Outcome


class StudyProcessor:
    def __init__(
        self, lease: StudyLease, segmenter: CheckedSegmenter, settings: AnalysisSettings, on_series: Callable[[], None]
    ) -> None:
        """`on_series` is called whenever work on a series begins."""
        self._lease, self._segmenter, self._settings, self._on_series = lease, segmenter, settings, on_series
        self._candidates: dict[OpenJob, Sequence[Candidate]] = {}
        self._job_of: dict[Candidate, OpenJob] = {}
        self._outcomes: dict[OpenJob, Outcome] = {}

    def run(self) -> None:
        try:
            self._lease.begin(self._segmenter.versions)
            restating = [job for job in self._lease.jobs if job.row.restates_id]
            for job in [job for job in self._lease.jobs if job not in restating]:
                if job.series.modality == MODALITY:
                    self._start_work_on(job)
                    self._outcomes[job] = take_segs(self._lease, job)
                elif job.row.correction_id:
                    self._measure_correction(job, job.row.correction_id)
                else:
                    self._read_headers(job)
            usable = sorted(self._candidates, key=lambda job: self._candidates[job][0].rank)
            for group in [[job] for job in usable] if self._settings.all_series else [usable]:
                self._select(group)
            for job in restating:
                self._restate(job)
            self._lease.find_refiled_series()
            self._lease.release(_only_results_wait(self._outcomes))
        except Superseded:
            with suppress(Superseded):
                self._lease.release({})
        except Exception:
            if not self._lease.was_erased():  # Erasing takes rows and files away in the middle of the work.
                raise

    def _measure_correction(self, job: OpenJob, correction_id: int) -> None:
        """Apply the correction to the result that it was made on, or measure again a result that has it already."""
        self._start_work_on(job)
        correction = self._lease.correction(correction_id)
        for result in self._lease.published:
            if result.correction_id == correction.id or result.id == correction.corrected_id:
                self._measure_again(job, result, correction if result.id == correction.corrected_id else None)
                return
        self._outcomes[job] = Outcome(State.REFUSED, OUTDATED)

    def _restate(self, job: OpenJob) -> None:
        """Give the series' result today's comparison, unless another job of the study is about to replace it."""
        self._start_work_on(job)
        replaced = {outcome.replaces_id for outcome in self._outcomes.values()}
        own = [each for each in self._lease.published if each.series_id == job.series.id and each.id not in replaced]
        if (
            own
            and (document := own[0].result)
            and MeasuredSeries(self._lease.database, self._lease.spool, own[0]).has_label_map
        ):
            findings, when = Findings.from_json(document), StudyTime.of(document)
            measure_prior_again(self._lease, self._segmenter, job, findings, when, document["models"])
            if notes := restatement_notes(self._lease, job, own[0]):
                self._measure_again(job, own[0], notes=notes)
                return
        self._outcomes[job] = Outcome(State.PASSED_OVER, NOT_RESTATED)

    def _measure_again(
        self, job: OpenJob, result: Job, correction: Correction | None = None, notes: Sequence[str] = ()
    ) -> None:
        """Give the job a result with the outlines of an earlier one, which it replaces."""
        measured = MeasuredSeries(self._lease.database, self._lease.spool, result)
        job = replace(job, last_instance_id=measured.last_instance_id)
        try:
            again = measured.measure(self._segmenter, correction)
        except Refusal as refusal:
            self._outcomes[job] = Outcome(State.REFUSED, str(refusal))
        except DamagedImages as damage:
            self._outcomes[job] = Outcome(State.FAILED, str(damage))
        else:
            analysis = replace(again.analysis, findings=again.analysis.findings.with_warnings(notes))
            outcome = self._write(job, analysis, result, again.models)
            self._outcomes[job] = replace(outcome, reason="", awaits_more=False)

    def _read_headers(self, job: OpenJob) -> None:
        """Find the job's candidate volumes, or end the job if it has none or its files are damaged."""
        if job.cached and job.cached.next_state is State.REFUSED:
            self._outcomes[job] = job.cached
            return
        self._start_work_on(job)
        if damaged := damaged_images(job.paths):
            self._outcomes[job] = Outcome(State.FAILED, DAMAGED.format(len(damaged), len(job.paths)))
            return
        found = discover(job.paths, allow_children=self._settings.allow_children, raise_io_errors=True)
        if found.candidates:
            self._candidates[job] = found.candidates
            self._job_of |= dict.fromkeys(found.candidates, job)
        elif job.paths:
            reason = found.passed_over[0].reason if found.passed_over else UNREADABLE
            just_begun = job.series.modality == "CT" and len(job.paths) < MIN_SLICES and reason != INFLATES_TOO_FAR
            self._outcomes[job] = Outcome(State.REFUSED, reason, awaits_more=just_begun)
        else:
            self._outcomes[job] = Outcome(State.REFUSED, DELETED)

    def _select(self, jobs: Sequence[OpenJob]) -> None:
        """Give at most one of these jobs a result, and each of the others the reason why it has none."""
        if replaced := self._result_to_replace(jobs):
            jobs = self._allowed_to_replace(replaced, jobs)
        candidates = [each for job in jobs for each in self._candidates[job]]
        selection = select_series(
            candidates,
            self._analyse,
            requested=[each for each in candidates if self._job_of[each].row.requested],
            published=self._as_published(replaced) if replaced else None,
        )
        chosen = selection.chosen
        for job in jobs:
            if chosen and self._job_of[chosen.candidate] is job:
                self._outcomes[job] = (
                    chosen.outcome
                    if isinstance(chosen, CachedAnalysis)
                    else self._write(
                        job, chosen, replaced or self._lease.withdrawn_result(job), self._segmenter.versions
                    )
                )
            else:
                reasons = [selection.passed_over[each] for each in self._candidates[job]]
                self._outcomes[job] = self._without_result(job, reasons, another_won=chosen is not None)

    def _result_to_replace(self, jobs: Sequence[OpenJob]) -> Job | None:
        """Return the published result of one of these series, or else (without `all_series`) the study's newest."""
        own = [each for each in self._lease.published if any(each.series_id == job.series.id for job in jobs)]
        return next(iter(own if self._settings.all_series else own + self._lease.published), None)

    def _allowed_to_replace(self, result: Job, jobs: Sequence[OpenJob]) -> list[OpenJob]:
        """Pass over the jobs that would override a reader's correction unasked, and return the others."""
        pending = [
            job.row.id
            for job, outcome in self._outcomes.items()
            if outcome.replaces_id == result.id and job.row.correction_id
        ]
        for job in jobs:
            if pending or result.correction_id not in (None, job.row.discards_correction_id):
                self._outcomes[job] = Outcome(
                    State.PASSED_OVER, CORRECTED.format(max([result.id, *pending]), job.row.id)
                )
        return [job for job in jobs if job not in self._outcomes]

    def _as_published(self, published: Job) -> PublishedResult:
        own = [each for each, job in self._job_of.items() if job.series.id == published.series_id]
        corrected = corrected_since(self._lease.database, published)
        unchanged = [each for each in own if corrected.isdisjoint(image.sop_instance_uid for image in each.images)]
        has_grown = bool(own) and published.sources not in {sources_of(each) for each in unchanged}
        findings = Findings.from_json(published.result or {})
        return PublishedResult(
            published.id,
            own[0].series.uid if own else None,
            published.whole,
            has_grown,
            ChestCoverage.of(findings),
            findings.series_drawbacks,
            findings.lung_air_ml,
        )

    def _analyse(self, candidate: Candidate) -> Analysis | CachedAnalysis | PassedOver:
        job = self._job_of[candidate]
        if (cached := job.cached) and cached.result and cached.whole and cached.sources == sources_of(candidate):
            return CachedAnalysis(candidate, ChestCoverage.of(Findings.from_json(cached.result)), cached)
        if candidate.unreferable:
            return PassedOver(candidate.series, candidate.unreferable, candidate.paths)
        self._start_work_on(job)
        return analyse(
            candidate,
            self._segmenter,
            progress=lambda _: self._lease.check_no_new_images(job),
            allow_children=self._settings.allow_children,
        )

    def _write(self, job: OpenJob, analysis: Analysis, replaced: Job | None, models: Mapping[str, str]) -> Outcome:
        """Write the result into a new folder, so that a worker that lost its lease can't overwrite delivered files."""
        self._start_work_on(job)
        when = StudyTime.of(study_time_of(analysis.stack.header))
        measure_prior_again(self._lease, self._segmenter, job, analysis.findings, when, models)
        folder = self._lease.spool.results(job.series.identity, secrets.token_hex(8))
        make_folder(folder)
        outlines = Outlines.of(analysis.labels)
        write_atomically(folder / LABELS_FILE, outlines.to_bytes())
        checksums = outlines.checksums(analysis.findings.reported_labels)
        # After a restore the same revision may hold another correction, whose objects must not get the same UIDs.
        drawn = checksums.values() if job.row.correction_id else ()
        thumbnails = self._lease.keep_thumbnails(
            job, lambda: make_thumbnails(analysis.stack.volume, analysis.labels, analysis.findings)
        )
        results = write_results(
            analysis.stack,
            analysis.labels,
            analysis.findings,
            folder,
            models=models,
            key=digest(job.key, replaced.key if replaced else "", *drawn),
            verified_by=job.row.accepted_by,
            priors=self._lease.priors(models),
            replaces=replaced.result if replaced else None,
            outlines=self._lease.is_wanted("outlines"),
            slices_beside=lambda prior_id: SideBySide.choose(self._lease.thumbnails_of(prior_id), thumbnails),
        )
        record_checksums(folder)
        self._lease.store_fingerprints(job, fingerprint_images(analysis.candidate, analysis.stack.volume.hu))
        is_partial = analysis.findings.ends_in_lungs or analysis.candidate.has_hole
        wait_reason = "" if is_partial else self._why_a_better_series_is_awaited(job, analysis.candidate)
        return Outcome(
            State.DELIVERING,
            wait_reason,
            awaits_more=is_partial or bool(wait_reason),
            whole=is_whole(analysis),
            sources=sources_of(analysis.candidate),
            result=results.document,
            folder=folder.name,
            replaces_id=replaced.id if replaced else None,
            outline_checksums=checksums,
        )

    def _why_a_better_series_is_awaited(self, job: OpenJob, candidate: Candidate) -> str:
        if self._settings.all_series or job.row.requested or not candidate.drawbacks:
            return ""
        return f"The series {candidate.drawbacks[0].clause}, so a better one may be on its way."

    def _without_result(self, job: OpenJob, reasons: Sequence[PassedOver], *, another_won: bool) -> Outcome:
        """Pick one reason for a job, which has one for each volume. A refusal matters most unless another job won."""
        why = next((each for each in reasons if each.refused != another_won), reasons[0])
        if not why.refused:
            return Outcome(State.PASSED_OVER, why.reason)
        return Outcome(State.REFUSED, why.reason, awaits_more=any(each.has_hole for each in self._candidates[job]))

    def _start_work_on(self, job: OpenJob) -> None:
        self._on_series()
        self._lease.mark_analysing(job)


def _only_results_wait(outcomes: dict[OpenJob, Outcome]) -> dict[OpenJob, Outcome]:
    """If the study has a result, don't let a scout or a broken series delay it by waiting for more images."""
    if not any(outcome.result for outcome in outcomes.values()):
        return outcomes
    return {
        job: outcome if outcome.result else replace(outcome, awaits_more=False) for job, outcome in outcomes.items()
    }
