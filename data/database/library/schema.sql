create table author (id integer primary key, name text, country text, born integer);
create table book (id integer primary key, title text, author_id integer references author (id),
                   year integer, pages integer, genre text);
create table loan (book_id integer references book (id), reader text, days integer);

insert into author values
  (1, 'Mara Quinn', 'Ireland', 1948), (2, 'Kenji Mori', 'Japan', 1971),
  (3, 'Ana Duarte', 'Brazil', 1985), (4, 'Tom Walsh', 'Ireland', 1932),
  (5, 'Ruth Okafor', 'Nigeria', 1966), (6, 'Paul Roche', 'France', 1990);
insert into book values
  (1, 'The Salt Road', 1, 1984, 412, 'history'), (2, 'Night Ferry', 1, 1999, 268, 'mystery'),
  (3, 'Paper Gardens', 2, 2005, 96, 'poetry'), (4, 'The Last Signal', 2, 2016, 530, 'fantasy'),
  (5, 'River of Glass', 3, 2019, 344, 'fantasy'), (6, 'Cold Harbour', 4, 1967, 190, 'mystery'),
  (7, 'Market Day', 5, 2005, 74, 'poetry'), (8, 'A Quiet Night', 1, 2012, 305, 'mystery');
insert into loan values
  (1, 'Alice', 21), (2, 'Alice', 7), (2, 'Ben', 14), (4, 'Carla', 35), (4, 'Ben', 10),
  (5, 'Dev', 3), (2, 'Carla', 5), (3, 'Alice', 28);
