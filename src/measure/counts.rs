//! Counters by bucket index, with memory only where something was counted.

const PAGE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pages: Vec<Option<Box<[u64; PAGE]>>>,
}

impl Counts {
    pub fn add(&mut self, index: u16, count: u64) {
        let page = usize::from(index) / PAGE;
        let place = usize::from(index) % PAGE;
        if page >= self.pages.len() {
            self.pages.resize(page + 1, None);
        }
        let counter = &mut self.pages[page].get_or_insert_with(|| Box::new([0; PAGE]))[place];
        *counter = counter.saturating_add(count);
    }

    pub fn get(&self, index: u16) -> u64 {
        let page = self.pages.get(usize::from(index) / PAGE).and_then(Option::as_ref);
        page.map_or(0, |page| page[usize::from(index) % PAGE])
    }

    pub fn merge(&mut self, other: &Counts) {
        other.iter().for_each(|(index, count)| self.add(index, count));
    }

    /// The counters above zero, by rising index.
    pub fn iter(&self) -> impl Iterator<Item = (u16, u64)> {
        let pages = self.pages.iter().enumerate().filter_map(|(number, page)| Some((number, page.as_ref()?)));
        pages.flat_map(|(number, page)| {
            let used = page.iter().enumerate().filter(|(_, count)| **count > 0);
            used.map(move |(place, count)| ((number * PAGE + place) as u16, *count))
        })
    }
}
