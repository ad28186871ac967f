create table airport (code text primary key, city text, country text);
create table plane (id integer primary key, model text, seats integer, built integer);
create table flight (number integer primary key, origin text references airport (code),
                     destination text references airport (code),
                     plane_id integer references plane (id), price integer, hours real);

insert into airport values
  ('LHR', 'London', 'England'), ('LGW', 'London', 'England'), ('MAD', 'Madrid', 'Spain'),
  ('BCN', 'Barcelona', 'Spain'), ('OSL', 'Oslo', 'Norway'), ('BOS', 'Boston', 'USA'),
  ('FCO', 'Rome', 'Italy');
insert into plane values
  (1, 'Airbus A320', 180, 2011), (2, 'Boeing 787', 290, 2018), (3, 'Embraer 190', 98, 2008),
  (4, 'Airbus A320', 174, 2020), (5, 'Boeing 737', 162, 1999);
insert into flight values
  (101, 'LHR', 'MAD', 1, 140, 2.5), (102, 'MAD', 'LHR', 1, 125, 2.5), (210, 'LHR', 'BOS', 2, 620, 7.5),
  (211, 'BOS', 'LHR', 2, 580, 6.5), (330, 'OSL', 'LGW', 3, 89, 2.0), (415, 'MAD', 'BCN', 3, 55, 1.0),
  (520, 'LHR', 'OSL', 4, 110, 2.0), (521, 'MAD', 'FCO', 1, 95, 2.5);
