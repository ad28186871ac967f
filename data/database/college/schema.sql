create table student (id integer primary key, name text, major text, year integer);
create table course (id integer primary key, title text, teacher text, credits integer, room text);
create table exam (student_id integer references student (id),
                   course_id integer references course (id), score integer);

insert into student values
  (1, 'Emma Stone', 'physics', 1), (2, 'Raj Patel', 'history', 3), (3, 'Lena Berg', 'physics', 4),
  (4, 'Carlos Ruiz', 'biology', 2), (5, 'Mei Chen', 'music', 1), (6, 'Noah King', null, 1);
insert into course values
  (1, 'Algebra', 'Evans', 4, 'B12'), (2, 'Optics', 'Sato', 5, 'Lab 1'),
  (3, 'Modern History', 'Miller', 3, 'A3'), (4, 'Genetics', 'Sato', 6, 'Lab 2'),
  (5, 'Statistics', 'Evans', 4, 'B12'), (6, 'Art History', 'Miller', 2, null);
insert into exam values
  (1, 1, 78), (1, 2, 91), (2, 3, 85), (2, 1, 42), (3, 2, 100), (3, 5, 88), (3, 1, 95), (4, 4, 67),
  (4, 5, 49), (5, 3, 58);
