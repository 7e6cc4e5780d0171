//! Slots and shuffle. Running short of slots makes queries slow, and fails none.

use super::{BASE, MORE_SLOTS};
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::{Accuracy, Class, Diagnosis, Quota, Raise, Rule, Unit};
use crate::quota::subject::Per;

const SLOTS: Diagnosis = Diagnosis::Sql(include_str!("diagnosis/slots.sql"));

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "reservation_slots",
        title: "Reservation slots",
        class: Class::Soft,
        unit: Unit::Count("slots"),
        per: Per::Reservation,
        rules: &[Rule::ReservationSlots],
        accuracy: Accuracy::LowerBound,
        raise: Raise::Yes,
        counts: "Slots that the watched projects use in a reservation, as the peak minute's mean. Only \
            an organization target is sure to see every project that shares it. The limit is its \
            `maxSlots`, or else its baseline plus its autoscaling maximum; idle slots that it borrows \
            can take it past that. Any large query fills a reservation, so it is high only when it has \
            been 90% full for seven of the last ten minutes and a query has waited for a minute.",
        remedy: &[
            "Cancel or pause the work of the principal that uses most, if it can wait.",
            "Raise the reservation's autoscaling maximum, or let it use idle slots.",
            "Give dashboards and pipelines reservations of their own, so that neither waits for the other.",
        ],
        diagnosis: SLOTS,
        page: "docs/slots",
        ..BASE
    },
    Quota {
        id: "on_demand_slots",
        title: "On-demand slots",
        class: Class::Soft,
        unit: Unit::Count("slots"),
        default: Fixed(2000.0),
        rules: &[Rule::TimelinePeak(|minute| minute.on_demand_slots)],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        counts: "Slots used by on-demand queries, as the peak minute's mean. Nothing fails at this \
            limit: queries slow down, and BigQuery sometimes lends more. Jobs over a day old are not seen.",
        remedy: &["Move heavy work to a quieter hour or another project.", "Buy a reservation."],
        diagnosis: SLOTS,
        page: "quotas#query_jobs",
        ..BASE
    },
    Quota {
        id: "on_demand_slots_per_organization",
        title: "On-demand slots of an organization",
        class: Class::Soft,
        unit: Unit::Count("slots"),
        default: Fixed(20_000.0),
        rules: &[Rule::OrganizationPeak(|minute| minute.on_demand_slots)],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        counts: "Slots used by the on-demand queries of all the projects of an organization in one \
            location, as the peak minute's mean. It needs an organization target with `jobs_timeline` \
            on, and carries that target's project. At the limit BigQuery shares the slots out fairly.",
        remedy: &["Move the heaviest projects to a reservation."],
        diagnosis: SLOTS,
        page: "quotas#query_jobs",
        ..BASE
    },
    Quota {
        id: "shuffle_size",
        title: "Shuffle size",
        class: Class::Soft,
        unit: Unit::Ratio,
        default: Fixed(1.0),
        rules: &[Rule::TimelinePeak(|minute| minute.shuffle_ratio)],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        says: &["total shuffle size", "available for shuffle operations"],
        counts: "The summed shuffle ratio of running jobs at the peak second. Google publishes neither \
            the limit nor the ratio's base, and it is always 0 on a reservation without baseline slots: \
            take the figure as a hint, and the errors as real.",
        remedy: &[
            "Run fewer large joins and sorts at once.",
            "Filter and aggregate before joining, or store intermediate results in tables.",
            MORE_SLOTS,
        ],
        diagnosis: SLOTS,
        page: "docs/troubleshoot-quotas#ts-shuffle-limit-errors",
        ..BASE
    },
];
