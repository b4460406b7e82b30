//! Counters by bucket index, with memory only where something was counted.

use std::hint::cold_path;

const PAGE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pages: Vec<Option<Box<Page>>>,
}

/// Buckets are so fine that most counts fit a byte.
#[derive(Clone, Debug)]
enum Page {
    Narrow([u8; PAGE]),
    Wide(Box<[u64; PAGE]>),
}

impl Page {
    fn get(&self, place: usize) -> u64 {
        match self {
            Page::Narrow(counts) => counts[place].into(),
            Page::Wide(counts) => counts[place],
        }
    }

    fn set(&mut self, place: usize, count: u64) {
        match (&mut *self, u8::try_from(count)) {
            (Page::Wide(counts), _) => counts[place] = count,
            (Page::Narrow(counts), Ok(count)) => counts[place] = count,
            (Page::Narrow(counts), Err(_)) => {
                cold_path();
                let mut wide = Box::new(counts.map(u64::from));
                wide[place] = count;
                *self = Page::Wide(wide);
            }
        }
    }
}

impl Counts {
    #[inline]
    pub fn add(&mut self, index: u16, count: u64) {
        let page = usize::from(index) / PAGE;
        let place = usize::from(index) % PAGE;
        let page = match self.pages.get_mut(page) {
            Some(Some(page)) => page,
            _ => self.add_page(page),
        };
        page.set(place, page.get(place).saturating_add(count));
    }

    #[cold]
    fn add_page(&mut self, number: usize) -> &mut Page {
        if number >= self.pages.len() {
            self.pages.resize(number + 1, None);
        }
        self.pages[number].insert(Box::new(Page::Narrow([0; PAGE])))
    }

    pub fn get(&self, index: u16) -> u64 {
        let page = self.pages.get(usize::from(index) / PAGE).and_then(Option::as_ref);
        page.map_or(0, |page| page.get(usize::from(index) % PAGE))
    }

    pub fn merge(&mut self, other: &Counts) {
        other.iter().for_each(|(index, count)| self.add(index, count));
    }

    /// The counters above zero, by rising index.
    pub fn iter(&self) -> impl Iterator<Item = (u16, u64)> {
        let pages = self.pages.iter().enumerate().filter_map(|(number, page)| Some((number, page.as_ref()?)));
        pages
            .flat_map(|(number, page)| {
                (0..PAGE).map(move |place| ((number * PAGE + place) as u16, page.get(place)))
            })
            .filter(|(_, count)| *count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_outgrows_its_byte_leaves_its_neighbours_whole() {
        let mut counts = Counts::default();
        for (index, count) in [(64, 255), (65, 7), (64, 1), (66, u64::MAX), (66, 1), (200, 3)] {
            counts.add(index, count);
        }
        assert_eq!(counts.iter().collect::<Vec<_>>(), [(64, 256), (65, 7), (66, u64::MAX), (200, 3)]);
    }
}
