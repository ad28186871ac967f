create table team (id integer primary key, name text, city text, founded integer);
create table player (name text primary key, team_id integer references team (id), position text,
                     age integer, goals integer);
create table game (home_id integer references team (id), away_id integer references team (id),
                   season integer, crowd integer);

insert into team values
  (1, 'Rovers', 'Bristol', 1883), (2, 'Harbour United', 'Glasgow', 1921),
  (3, 'Falcons', 'Bristol', 1975), (4, 'Valley United', 'Cardiff', 1899),
  (5, 'Comets', 'Dublin', 2004);
insert into player values
  ('Marco Silva', 1, 'forward', 27, 21), ('Ian Brook', 1, 'goalkeeper', 36, 0),
  ('Yusuf Kaya', 1, 'midfielder', 22, 8), ('Joe Silva', 2, 'defender', 31, 2),
  ('Erik Lund', 2, 'forward', 19, 12), ('Ali Noor', 3, 'midfielder', 24, 5),
  ('Dan Price', 3, 'defender', 29, 0), ('Max Weber', 4, 'forward', 33, 16);
insert into game values
  (1, 2, 2021, 18400), (2, 1, 2021, 25100), (1, 3, 2022, 31000), (3, 4, 2022, 4200),
  (2, 4, 2023, 12750), (1, 4, 2023, 9800), (3, 5, 2023, 2600);
