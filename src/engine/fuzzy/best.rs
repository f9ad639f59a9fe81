//! The best keys that have been found for one text, and the score that another must reach to matter.

/// Scores that differ by the margin up to this much have the lead, so that rounding does not decide.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The number of the key's first row. Of equal scores, the lower number wins.
    pub key: i64,
    pub score: f64,
    /// Where the key is in the index that found it.
    pub position: u32,
}

#[derive(Clone)]
pub struct Best {
    /// The best first.
    candidates: Vec<Candidate>,
    most: usize,
    floor: f64,
    /// Where only the best key is wanted, and whether it has this lead.
    margin: Option<f64>,
}

impl Best {
    /// Keeps the `most` best keys of those that score `floor` or more.
    pub fn new(most: usize, floor: f64) -> Self {
        Self {
            candidates: Vec::new(),
            most,
            floor,
            margin: None,
        }
    }

    /// Keeps what it takes to tell the `top` best keys from `threshold` on, and whether the best leads by `margin`.
    pub fn with_margin(top: usize, threshold: f64, margin: f64) -> Self {
        Self {
            margin: (top == 1).then_some(margin),
            ..Self::new(top.max(1 + usize::from(margin > 0.0)), threshold - margin)
        }
    }

    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    pub fn is_full(&self) -> bool {
        self.candidates.len() == self.most
    }

    /// A key that scores less changes nothing.
    pub fn bar(&self) -> f64 {
        let of_last = self.candidates.get(self.most - 1).map_or(0.0, |last| last.score);
        let of_lead = match (self.candidates.first(), self.margin) {
            (Some(Candidate { score: 1.0, .. }), Some(_)) => 1.0,
            (Some(best), Some(margin)) => best.score - margin,
            _ => 0.0,
        };
        self.floor.max(of_last).max(of_lead)
    }

    pub fn offer(&mut self, new: Candidate) {
        let is_ahead = |known: &Candidate| known.score > new.score || known.score == new.score && known.key < new.key;
        let place = self.candidates.partition_point(is_ahead);
        let is_known = self.candidates.get(place).is_some_and(|known| known.key == new.key);
        if new.score >= self.floor && place < self.most && !is_known {
            self.candidates.truncate(self.most - 1);
            self.candidates.insert(place, new);
        }
    }

    /// Whether the best key is so far ahead of the next, or alone in scoring 1.
    pub fn leads_by(&self, margin: f64) -> bool {
        match self.candidates[..] {
            [best, next, ..] => best.score - next.score >= margin - ROUNDING || best.score == 1.0 && next.score < 1.0,
            _ => true,
        }
    }
}
